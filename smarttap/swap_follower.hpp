// The tap's half of the swap protocol, as a pure state machine. stager/protocol/swap_round.hpp is
// the other half.
//
// Asked for a fence, the tap names its next unstarted step and cooks nothing from there on until it
// has a new operator schedule. The stagers start the new version at or after every tap's fence, so
// no step that a tap has cooked can change its operator.
//
// The tap itself begins a version that awaits a timestep, unless it may have passed that timestep
// before it heard of the version, or passes it in a step that the stagers have gone on without. It
// then sends its blocks raw until the stagers name the first step.
#pragma once

#include <algorithm>
#include <optional>
#include <utility>

#include "formats/wire/messages/messages.hpp"

namespace jitstager::tap {

/// Steps are counted here from the tap's first; messages count from the stream's first.
class SwapFollower {
 public:
  void start_step(uint64_t step, int64_t timestep) {
    next_step_ = step + 1;
    if (operator_schedule_ && !fence_ && !is_passed_over(step) && !has_missed_a_timestep() &&
        begin_awaited(operator_schedule_->versions, index_of(step), timestep))
      begun_at_ = index_of(step);
    highest_timestep_ = std::max(highest_timestep_, timestep);
  }

  /// Returns the tap's fence, if the schedule asks for one.
  std::optional<wire::Fence> follow(wire::OperatorSchedule operator_schedule) {
    operator_schedule_ = std::move(operator_schedule);
    begun_at_.reset();
    fence_ = operator_schedule_->swap != 0 ? std::optional(next_step_) : std::nullopt;
    if (!fence_) return std::nullopt;
    if (std::ranges::none_of(operator_schedule_->versions, awaits_timestep)) {
      highest_earlier_ = std::max(highest_earlier_, std::exchange(highest_timestep_, INT64_MIN));
      counted_from_ = next_step_;
    }
    return wire::Fence{operator_schedule_->swap, index_of(*fence_), has_missed_a_timestep()};
  }

  /// Whether the stagers have gone on without this step, so that its block can only be spilled raw.
  bool is_passed_over(uint64_t step) const {
    return operator_schedule_ && step < operator_schedule_->first_local_step;
  }

  /// Whether the step is not to be cooked here, so that there is no version to wait for.
  bool goes_raw(uint64_t step) const {
    return operator_schedule_ &&
           (is_passed_over(step) || has_missed_a_timestep() || is_order_unknown(step) ||
            std::ranges::count(operator_schedule_->raw_steps, index_of(step)) > 0);
  }

  /// Returns the version to cook `step` with, or null while that is not known. The pointer is valid
  /// until the next call of follow() or start_step().
  const wire::Version* version_for(uint64_t step) const {
    if (!operator_schedule_ || goes_raw(step) || (fence_ && step >= *fence_)) return nullptr;
    return &version_at(operator_schedule_->versions, index_of(step));
  }

  /// The versions that coming steps may use, so that their kernels can be made in time.
  wire::History upcoming() const {
    return operator_schedule_ ? versions_from(operator_schedule_->versions, index_of(next_step_))
                              : wire::History{};
  }

  bool has_operator_schedule() const { return operator_schedule_.has_value(); }
  /// Returns the stream's index of a step. Call it only if has_operator_schedule().
  uint64_t index_of(uint64_t step) const {
    return operator_schedule_->first_step - operator_schedule_->first_local_step + step;
  }

 private:
  static bool awaits_timestep(const wire::Version& version) {
    return version.awaited_timestep.has_value();
  }
  bool has_missed_a_timestep() const {
    return std::ranges::any_of(operator_schedule_->versions, [this](const wire::Version& version) {
      // A launch that has not met this tap may book a version from a step before the tap's fence.
      const int64_t earlier =
          version.first_step < index_of(counted_from_) ? highest_earlier_ : INT64_MIN;
      return version.awaited_timestep &&
             *version.awaited_timestep <= std::max(earlier, highest_timestep_);
    });
  }
  /// Whether a version that is booked by step would replace one that only this tap has begun. If
  /// the steps between the two are lost, the stagers begin them in the other order.
  bool is_order_unknown(uint64_t step) const {
    return begun_at_ &&
           version_at(operator_schedule_->versions, index_of(step)).first_step > *begun_at_;
  }

  std::optional<wire::OperatorSchedule> operator_schedule_;
  /// Where the tap last began a version itself, unless it has had a new schedule since.
  std::optional<uint64_t> begun_at_;
  std::optional<uint64_t> fence_;
  uint64_t next_step_ = 0;
  uint64_t counted_from_ = 0;  ///< The last fence at which no version awaited a timestep.
  int64_t highest_timestep_ = INT64_MIN;  ///< Of the steps from that fence on.
  int64_t highest_earlier_ = INT64_MIN;   ///< Of the steps before it.
};

}  // namespace jitstager::tap
