// Chooses the variant of an operator's kernel that the taps run.
//
// The filters' tests are put in stages by what they cost and decide, arguments that have stayed the
// same are compiled in, and the strategy follows from how many records survive and how they lie.
// Better stages, and the first variant of a kernel that takes long enough to time, are compiled at
// once. Any other is compiled once the time that it would have saved so far equals the time to
// compile it. A variant is then timed, and dropped if it is slower.
#pragma once

#include <string>

#include "specializer/observation.hpp"

namespace jitstager::specializer {

class KernelPlanner {
 public:
  /// The taps start with `general`. Unless `may_change_strategy`, all variants have its strategy.
  KernelPlanner(wire::Strategy general, bool may_change_strategy)
      : general_{general}, may_change_strategy_(may_change_strategy), current_(general_) {}

  void observe(const Observation& step);

  const wire::Variant& variant() const { return current_; }
  const std::string& reason() const { return reason_; }
  /// The tests of each stage of the variant, with what was last measured of them.
  std::vector<std::vector<wire::TestCost>> stages() const;
  uint32_t compilations() const { return compilations_; }

 private:
  wire::Variant ideal_for(const Observation& step);
  /// Times the current variant, and returns to the general kernel if it is slower or out of date.
  void check_current_variant(const Observation& step);
  /// Switches to `ideal` once its expected savings would have paid for compiling it.
  void consider_switching(const wire::Variant& ideal, const Observation& step);

  wire::Variant general_;
  bool may_change_strategy_;
  wire::Variant current_;
  std::string reason_ = "no tap has run the kernel yet";
  uint32_t compilations_ = 0;

  uint32_t version_ = 0;
  /// For each argument, its last value and the number of steps in a row for which it has had it.
  std::map<std::string, std::pair<uint64_t, uint64_t>> arguments_;
  wire::Variant candidate_;
  double missed_savings_ = 0;  ///< The seconds that the candidate would have saved.
  /// Each with the share of records that was kept when it was slower.
  std::vector<std::pair<wire::Variant, double>> slower_;
  std::vector<wire::TestCost> tests_;
  bool has_folded_ = false;
  Recent general_times_;  ///< These two are in seconds per record.
  Recent variant_times_;
  bool on_trial_ = false;
};

}  // namespace jitstager::specializer
