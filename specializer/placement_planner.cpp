#include "specializer/placement_planner.hpp"

#include <fmt/format.h>

#include <utility>

namespace jitstager::specializer {
namespace {

using wire::Placement;

/// A move must gain this share, and this many seconds a step. Less would be noise.
constexpr double least_gain = 0.2;
constexpr double least_seconds = 0.001;

bool gains(double other, double current) {
  return other < (1 - least_gain) * current && other < current - least_seconds;
}

}  // namespace

void PlacementPlanner::instruct(Placement setting, double max_overhead) {
  setting_ = setting;
  max_overhead_ = max_overhead;
  steps_in_favour_ = 0;
  steps_needed_ = PlacementPlanner().steps_needed_;
  if (setting != Placement::automatic) current_ = setting;
  reason_ =
      setting == Placement::automatic ? "nothing has been measured yet" : "--placement says so";
}

void PlacementPlanner::measure(const Observation& step) {
  if (std::exchange(version_, step.version) != step.version) {
    costs_ = {};
    steps_needed_ = PlacementPlanner().steps_needed_;
  }
  const auto records = static_cast<double>(step.records_in);
  const auto block = static_cast<double>(step.block_records);
  interval_.add(step.interval);
  const double moved = step.cooked_at == Placement::tap ? step.cooked_bytes : step.raw_bytes;
  if (moved > 1e6) pull_per_byte_.add(step.pull_seconds / moved);
  // This includes kernels that the tap abandoned, since it spent that time too.
  if (step.kernel_cost.kernel_seconds > 0)
    costs_.tap_kernel.add(step.kernel_cost.kernel_seconds / block);
  Recent& stalls = current_ == Placement::tap ? costs_.tap_stall : costs_.stager_stall;
  if (step.cooked_at == current_) stalls.add(step.kernel_cost.stalled);
  if (step.cooked_at != Placement::stager) return;
  costs_.stager_kernel.add(step.cook_seconds / records);
  // The first copies go into untouched pages, and take several times as long as later ones.
  const double copy = step.kernel_cost.copy_seconds / (step.raw_bytes * block / records);
  copies_.add(copy);
  copy_per_byte_ =
      copies_.size() == Recent::kept ? copies_.median_or(0) : std::min(copy_per_byte_, copy);
}

PlacementPlanner::Forecast PlacementPlanner::forecast(Placement placement,
                                                      const Observation& step) const {
  const auto records = static_cast<double>(step.records_in);
  const auto block = static_cast<double>(step.block_records);
  const double at_stager = costs_.stager_kernel.median_or(costs_.tap_kernel.median_or(0));
  const double at_tap = costs_.tap_kernel.median_or(at_stager);
  const double tap_stall = costs_.tap_stall.median_or(0);
  const double pull = pull_per_byte_.median_or(0);
  if (placement == Placement::tap) {
    // While the stagers run the kernel, only their times can show that it has become cheaper.
    const double kernel =
        block * (current_ == Placement::tap ? at_tap : std::min(at_tap, at_stager));
    return {kernel + tap_stall, kernel + pull * step.cooked_bytes};
  }
  const double copy = copy_per_byte_ * step.raw_bytes * block / records;
  return {copy + costs_.stager_stall.median_or(tap_stall),
          copy + pull * step.raw_bytes + at_stager * records / step.stagers};
}

bool PlacementPlanner::is_better(const Forecast& other, const Forecast& current) const {
  const double allowed = max_overhead_ * interval_.median_or(0);
  if (current.blocked > allowed) return gains(other.blocked, current.blocked);
  return other.blocked <= (1 - least_gain) * allowed &&
         gains(other.time_to_data, current.time_to_data);
}

void PlacementPlanner::observe(const Observation& step) {
  if (step.records_in == 0 || step.block_records == 0) return;
  measure(step);
  if (setting_ != Placement::automatic) return;
  const Placement other = current_ == Placement::tap ? Placement::stager : Placement::tap;
  // Steps that went raw because the kernel or the features were late say nothing of the taps.
  if (current_ == Placement::tap && step.kernel_cost.kernel_seconds == 0) return;
  steps_in_favour_ =
      is_better(forecast(other, step), forecast(current_, step)) ? steps_in_favour_ + 1 : 0;
  explain(step);
  if (steps_in_favour_ < steps_needed_) return;
  current_ = other;
  steps_in_favour_ = 0;
  steps_needed_ *= 2;
}

void PlacementPlanner::explain(const Observation& step) {
  const auto describe = [&](Placement placement) {
    const Forecast costs = forecast(placement, step);
    return fmt::format("blocks {:.3g} ms a step and has the records cooked after {:.3g} ms",
                       1e3 * costs.blocked, 1e3 * costs.time_to_data);
  };
  reason_ =
      fmt::format("at the taps it {}; at the stagers it {}; --max-overhead {:g}% allows {:.3g} ms",
                  describe(Placement::tap), describe(Placement::stager), 100 * max_overhead_,
                  1e3 * max_overhead_ * interval_.median_or(0));
}

}  // namespace jitstager::specializer
