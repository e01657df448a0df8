// The tap's half of the swap protocol, as a pure state machine. stager/protocol/swap_round.hpp is
// the other half.
//
// Asked for a fence, the tap names its next unstarted step and cooks nothing from there on until it
// has a new operator schedule. The stagers start the new version at or after every tap's fence, so
// no step that a tap has cooked can change its operator.
#pragma once

#include <optional>

#include "formats/wire/messages/messages.hpp"

namespace jitstager::tap {

/// Steps are counted here from the tap's first; messages count from the stream's first.
class SwapFollower {
 public:
  void start_step(uint64_t step) { next_step_ = step + 1; }

  /// Returns the tap's fence, if the schedule asks for one.
  std::optional<wire::Fence> follow(wire::OperatorSchedule operator_schedule) {
    operator_schedule_ = std::move(operator_schedule);
    fence_ = operator_schedule_->swap != 0 ? std::optional(next_step_) : std::nullopt;
    if (!fence_) return std::nullopt;
    return wire::Fence{operator_schedule_->swap, index_of(*fence_)};
  }

  /// Whether the stagers have gone on without this step, so that its block can only be spilled raw.
  bool is_passed_over(uint64_t step) const {
    return operator_schedule_ && step < operator_schedule_->first_local_step;
  }

  /// Returns the version to cook `step` with, or null while that is not known. The pointer is valid
  /// until the next call of follow().
  const wire::Version* version_for(uint64_t step) const {
    if (!operator_schedule_ || is_passed_over(step) || (fence_ && step >= *fence_)) return nullptr;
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
  std::optional<wire::OperatorSchedule> operator_schedule_;
  std::optional<uint64_t> fence_;
  uint64_t next_step_ = 0;
};

}  // namespace jitstager::tap
