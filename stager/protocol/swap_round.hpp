// The stagers' half of the swap protocol, as a pure state machine. smarttap/swap_follower.hpp is
// the other half.
//
// A round collects one fence from each participant. Each stager runs one over its taps, and
// stager 0 runs one over the stagers. The new version starts at the highest fence.
#pragma once

#include <algorithm>
#include <cstdint>
#include <set>

namespace jitstager::stager {

class SwapRound {
 public:
  enum class State : uint8_t { waiting, agreed, expired };

  SwapRound(uint64_t id, std::set<uint32_t> participants, uint64_t earliest_step, double deadline)
      : id_(id), silent_(std::move(participants)), step_(earliest_step), deadline_(deadline) {}

  /// Answers to other rounds, which can arrive late, are ignored.
  void answer(uint64_t id, uint32_t participant, uint64_t fence) {
    if (id == id_ && silent_.erase(participant) > 0) step_ = std::max(step_, fence);
  }

  State state(double now) const {
    if (silent_.empty()) return State::agreed;
    return now > deadline_ ? State::expired : State::waiting;
  }

  uint64_t id() const { return id_; }
  /// Once agreed: the first step that no participant has started.
  uint64_t first_step() const { return step_; }
  const std::set<uint32_t>& silent() const { return silent_; }

 private:
  uint64_t id_;
  std::set<uint32_t> silent_;
  uint64_t step_;
  double deadline_;
};

}  // namespace jitstager::stager
