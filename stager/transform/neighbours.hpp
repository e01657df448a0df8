// Finds every pair of records within a range of distances, across stagers and periodic borders.
#pragma once

#include "stager/transform/context.hpp"

namespace jitstager::stager {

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
