// Decides which steps' records are stored under a trigger. A step may have to wait for the --before
// steps that follow it. It is pure, and serves a live run, `recover` and `check` alike.
#pragma once

#include <cstdint>
#include <map>
#include <optional>

namespace jitstager::stager {

/// What a step's own features say of the trigger.
struct TriggerState {
  bool has_fired = false;
  /// It is quiet unless a later step fires: its operator has a trigger, which has neither fired nor
  /// done so in the --after steps before.
  bool may_be_quiet = false;
  uint32_t before = 0;  ///< Its operator's --before.
};

class TriggerWindows {
 public:
  /// Steps are added in order.
  void add(uint64_t step, const TriggerState& state) {
    if (state.may_be_quiet && state.before > 0) {
      undecided_[step] = step + state.before;
    } else {
      is_quiet_[step] = state.may_be_quiet;
    }
    // Taps hold blocks back only under --before, so a step without it ends all waiting.
    std::erase_if(undecided_, [&](const auto& entry) {
      const auto [waiting, last] = entry;
      if (!state.has_fired && step < last && state.before > 0) return false;
      is_quiet_[waiting] = !state.has_fired || step > last;
      return true;
    });
  }
  /// No more steps will come.
  void close() {
    for (const auto& [step, last] : undecided_) is_quiet_[step] = true;
    undecided_.clear();
  }

  std::optional<uint64_t> first_undecided() const {
    return undecided_.empty() ? std::nullopt : std::optional(undecided_.begin()->first);
  }
  /// Returns the decision on a step, once, if it has been made.
  std::optional<bool> take_is_quiet(uint64_t step) {
    const auto decided = is_quiet_.extract(step);
    return decided.empty() ? std::nullopt : std::optional(decided.mapped());
  }

 private:
  std::map<uint64_t, uint64_t> undecided_;  ///< For each, the last step that can fire for it.
  std::map<uint64_t, bool> is_quiet_;
};

}  // namespace jitstager::stager
