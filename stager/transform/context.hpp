// What every transform works with.
#pragma once

#include "formats/files/step_header.hpp"
#include "stager/control/transforms.hpp"
#include "stager/transform/communicator.hpp"

namespace jitstager::stager {

/// A transform is given this stager's rows, which follow those of the stagers before it. It refuses
/// a step by throwing UsageError, at the same point on every stager.
struct TransformContext {
  Communicator& communicator;
  wire::Box box;
  uint64_t stager_memory = UINT64_MAX;
  std::vector<files::Dataset> auxiliary;  ///< Only the leader's is filled.
  /// Of the rows as they came, if the snippet has a WEIGHT and there are bins to fill.
  std::optional<std::vector<double>> weights;

  /// The other half is for the blocks of later steps.
  double memory() const { return static_cast<double>(stager_memory) / 2; }
  /// Refuses the step if any stager would need more than that.
  void require_memory(const std::string& what, double bytes) const;
};

/// A column's values as doubles.
std::vector<double> numbers_of(const wire::Table& table, const std::string& column);

/// The least and greatest finite value on any stager; the first is the greater if there is none.
std::pair<double, double> global_range(Communicator& communicator, std::span<const double> values);

}  // namespace jitstager::stager
