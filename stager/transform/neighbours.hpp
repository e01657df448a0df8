// Finds every pair of records within a range of distances, across stagers and periodic borders.
#pragma once

#include "stager/transform/context.hpp"

namespace jitstager::stager {

struct Neighbour {
  uint64_t row;
  double distance;

  auto operator<=>(const Neighbour&) const = default;
};

struct NeighbourSearch {
  std::string option;  ///< For messages.
  double cutoff = 0;
  /// Is given a record's row in the whole step, and the later records that are nearer than the
  /// cutoff, in order, each with the square of the distance to its nearest image. It returns
  /// whether to go on.
  std::function<bool(uint64_t row, std::span<const Neighbour> later)> visit;
  /// If set, it is called first on every stager, with an estimate of that stager's pairs and with
  /// the bytes that the search itself takes.
  std::function<void(double pairs, double bytes)> prepare;
};

/// Collective. Each record is visited once, on some stager. `offsets` are the stagers' first rows.
void visit_neighbours(const TransformContext& context, const wire::Table& table,
                      const std::vector<uint64_t>& offsets, const NeighbourSearch& search);

/// Collective. Returns the pairs whose earlier record is on this stager, in order, as three
/// columns: that record's row in `table`, the later one's row in the whole step, and the distance
/// to its nearest image. `offsets` are the stagers' first rows.
wire::Table find_neighbours(const TransformContext& context, const wire::Table& table,
                            const std::vector<uint64_t>& offsets, const BondRange& range);

/// The stager that holds a row of the step.
inline size_t holder_of(const std::vector<uint64_t>& offsets, uint64_t row) {
  return std::upper_bound(offsets.begin() + 1, offsets.end(), row) - offsets.begin() - 1;
}

}  // namespace jitstager::stager
