#include "specializer/kernel_planner.hpp"

#include <fmt/format.h>

#include <cmath>

#include "specializer/filter_stages.hpp"

namespace jitstager::specializer {
namespace {

using wire::Strategy;

/// The share of the kernel's time that a variant is assumed to save, before it has been timed.
constexpr double expected_saving = 0.1;
/// A variant may take this many times as long as the general kernel before it counts as slower.
constexpr double tolerance = 1.03;
/// Other stages must promise to take less than this share of the present ones' time.
constexpr double worth_restaging = 0.75;
/// A kernel that takes less than this many seconds is not specialized before that would have paid.
constexpr double worth_timing = 2e-4;
constexpr uint64_t steps_to_be_steady = 2;
constexpr double tile_size = 16;

double kept_share(const Observation& step) {
  return static_cast<double>(step.records_out) / static_cast<double>(step.records_in);
}

/// 0 where survivors lie as if by chance, and 1 where no tile has both kept and rejected records.
double clustering(const Observation& step) {
  const double kept = kept_share(step);
  const double by_chance = 1 - std::pow(kept, tile_size) - std::pow(1 - kept, tile_size);
  const double mixed = static_cast<double>(step.kernel_cost.mixed_tiles) * tile_size /
                       static_cast<double>(step.block_records);
  return by_chance > 0 ? std::max(0.0, 1 - mixed / by_chance) : 0;
}

Strategy strategy_for(const Observation& step) {
  if (clustering(step) > 0.8) return Strategy::clustered;
  if (kept_share(step) < 0.05) return Strategy::sparse;
  return kept_share(step) > 0.4 ? Strategy::dense : Strategy::fused;
}

}  // namespace

void KernelPlanner::observe(const Observation& step) {
  if (version_ != step.version) {
    const uint32_t compilations = compilations_;
    *this = KernelPlanner(general_.strategy, may_change_strategy_);
    version_ = step.version;
    compilations_ = compilations;
  }
  if (step.cooked_at != wire::Placement::tap || step.block_records == 0) return;
  if (!step.kernel_cost.tests.empty()) tests_ = step.kernel_cost.tests;
  const wire::Variant ideal = ideal_for(step);
  reason_ =
      fmt::format("it keeps {:.3g}% with a clustering of {:.2f}, in {:.3g} ms a step",
                  100 * kept_share(step), clustering(step), 1e3 * step.kernel_cost.kernel_seconds);
  check_current_variant(step);
  if (!on_trial_ || ideal.stages != current_.stages) consider_switching(ideal, step);
}

std::vector<std::vector<wire::TestCost>> KernelPlanner::stages() const {
  std::vector<std::vector<wire::TestCost>> all;
  for (const uint32_t stage : current_.stages) {
    std::vector<wire::TestCost>& own = all.emplace_back();
    for (size_t t = 0; t < tests_.size(); ++t) {
      if ((stage >> t & 1) != 0) own.push_back(tests_[t]);
    }
  }
  return all;
}

wire::Variant KernelPlanner::ideal_for(const Observation& step) {
  wire::Variant ideal{may_change_strategy_ ? strategy_for(step) : general_.strategy};
  ideal.stages = best_stages(tests_);
  if (expected_seconds(tests_, ideal.stages) >=
      worth_restaging * expected_seconds(tests_, current_.stages))
    ideal.stages = current_.stages;
  for (const auto& [name, bits] : step.kernel_cost.arguments) {
    auto& [last, steps] = arguments_[name];
    steps = last == bits ? steps + 1 : 1;
    last = bits;
    if (steps >= steps_to_be_steady) ideal.folded[name] = bits;
  }
  return ideal;
}

void KernelPlanner::check_current_variant(const Observation& step) {
  const double each = step.kernel_cost.kernel_seconds / static_cast<double>(step.block_records);
  if (step.kernel_cost.variant == general_) general_times_.add(each);
  if (current_ == general_) return;
  if (step.kernel_cost.variant == current_) variant_times_.add(each);

  const bool is_outdated = !std::ranges::includes(step.kernel_cost.arguments, current_.folded);
  const bool is_judged = on_trial_ && variant_times_.size() == Recent::kept;
  const bool is_slower =
      is_judged && variant_times_.median_or(0) > tolerance * general_times_.median_or(HUGE_VAL);
  if (is_slower) slower_.emplace_back(current_, kept_share(step));
  if (is_outdated || is_slower) current_ = general_;
  if (is_outdated || is_judged) on_trial_ = false;
  if (current_ == general_ || variant_times_.size() == 0) return;
  reason_ += fmt::format("; this variant takes {:.2f} of the general kernel's time",
                         variant_times_.median_or(0) / general_times_.median_or(NAN));
}

void KernelPlanner::consider_switching(const wire::Variant& ideal, const Observation& step) {
  if (ideal != candidate_) missed_savings_ = 0;
  candidate_ = ideal;
  if (ideal == current_) return;
  const auto was_slower = [&, kept = kept_share(step)](const auto& trial) {
    return trial.first == ideal && trial.second <= 2 * kept && kept <= 2 * trial.second;
  };
  if (std::ranges::any_of(slower_, was_slower)) {
    reason_ += "; a specialized variant was tried, and was slower";
    return;
  }
  missed_savings_ += expected_saving * step.kernel_cost.kernel_seconds;
  const bool is_first_folding =
      !has_folded_ && !ideal.folded.empty() && step.kernel_cost.kernel_seconds >= worth_timing;
  if (ideal.stages == current_.stages && !is_first_folding &&
      missed_savings_ < step.kernel_cost.compile_seconds) {
    reason_ += fmt::format(
        "; a specialized variant would have saved about {:.3g} ms so far, and takes {:.3g} ms to "
        "compile",
        1e3 * missed_savings_, 1e3 * step.kernel_cost.compile_seconds);
    return;
  }
  current_ = ideal;
  has_folded_ |= !ideal.folded.empty();
  on_trial_ = current_ != general_;
  compilations_ += on_trial_ ? 1 : 0;
  variant_times_ = {};
  missed_savings_ = 0;
}

}  // namespace jitstager::specializer
