// What one stored step shows of an operator's cost.
#pragma once

#include <algorithm>
#include <deque>
#include <vector>

#include "formats/wire/messages/messages.hpp"

namespace jitstager::specializer {

struct Observation {
  uint32_t version = 0;
  std::optional<wire::Placement> cooked_at;  ///< nullopt if blocks were cooked in different places.
  uint64_t records_in = 0;
  uint64_t records_out = 0;
  double raw_bytes = 0;
  double cooked_bytes = 0;

  /// These two describe the block that held up its simulation rank for longest.
  wire::KernelCost kernel_cost;
  uint64_t block_records = 0;
  double interval = 0;  ///< The seconds that the simulation computed before the step.

  uint32_t stagers = 1;
  double cook_seconds = 0;  ///< The time that all stagers together spent in kernels.
  double pull_seconds = 0;
};

/// The last few values of a noisy measure.
class Recent {
 public:
  static constexpr size_t kept = 5;

  void add(double value) {
    values_.push_back(value);
    if (values_.size() > kept) values_.pop_front();
  }
  size_t size() const { return values_.size(); }
  double median_or(double otherwise) const {
    std::vector<double> sorted(values_.begin(), values_.end());
    std::ranges::sort(sorted);
    return sorted.empty() ? otherwise : sorted[(sorted.size() - 1) / 2];
  }

 private:
  std::deque<double> values_;
};

}  // namespace jitstager::specializer
