// What every transform works with.
#pragma once

#include "formats/files/step_header.hpp"
#include "stager/control/transforms.hpp"
#include "stager/transform/communicator.hpp"

namespace jitstager::stager {

/// A transform cannot be finished, for lack of memory or because a snippet has failed. It is thrown
/// at the same point on every stager, and the step is stored as it came.
class TransformFailure : public Error {
 public:
  using Error::Error;
};

/// A transform is given this stager's rows, which follow those of the stagers before it.
struct TransformContext {
  Communicator& communicator;
  wire::Box box;
  uint64_t stager_memory = UINT64_MAX;
  std::vector<files::Dataset> auxiliary;  ///< Datasets to store. Only stager 0's are used.
  /// The weight of each row, in the original order. Set if the snippet has a WEIGHT and there are
  /// bins to fill.
  std::optional<std::vector<double>> weights;

  /// The bytes that a transform may use. The other half of the budget is for later steps' blocks.
  double memory() const { return static_cast<double>(stager_memory) / 2; }
  /// Collective. Refuses the step if any stager would need more than memory().
  void require_memory(const std::string& what, double bytes) const;
};

/// A column's values as doubles.
std::vector<double> numbers_of(const wire::Table& table, const std::string& column);

/// Collective. Returns the least and greatest finite value on any stager, or (inf, -inf) if there
/// is none.
std::pair<double, double> global_range(Communicator& communicator, std::span<const double> values);

}  // namespace jitstager::stager
