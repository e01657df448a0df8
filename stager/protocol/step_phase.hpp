// Where a step is on its way from the taps to its file. `status` shows this for each stream's
// oldest step that is not stored.
#pragma once

#include <array>
#include <cstdint>
#include <string>
#include <string_view>

namespace jitstager::stager {

/// In the order in which a step goes through them. A step is in the earliest phase of any of its
/// blocks.
enum class StepPhase : uint8_t {
  awaiting_blocks,  ///< Some rank has not opened the stream, or has not ended the step.
  pulling,
  cooking,
  finding_features,  ///< Stager 0 merges the blocks' summaries, and may ask for finer counts.
  storing            ///< All stagers transform and write it together.
};

inline std::string_view name_of(StepPhase phase) {
  constexpr std::array names = {"awaiting blocks", "pulling", "cooking", "finding features",
                                "storing"};
  return names.at(static_cast<size_t>(phase));
}

struct StepState {
  StepPhase phase = StepPhase::storing;
  std::string
      waiting_for;  ///< Such as "rank 3 to end step 7". Empty if it is nobody in particular.

  bool operator==(const StepState&) const = default;
};

}  // namespace jitstager::stager
