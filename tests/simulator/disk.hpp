// The fake run directory: all that outlasts a process. A write is whole or does not happen.
#pragma once

#include <set>

#include "formats/files/step_summary.hpp"
#include "formats/wire/messages/messages.hpp"

namespace jitstager::simulator {

class Job;

/// A tap's id, and how many steps it had ended before. This stands for a block's values.
using BlockId = std::pair<uint64_t, uint64_t>;

struct CookedBlock {
  BlockId id;
  uint32_t version = 0;  ///< Of the operator that cooked it.
};

struct StepFile {
  files::StepSummary summary;
  std::vector<CookedBlock> blocks;
};

struct Disk {
  std::map<uint64_t, StepFile> steps;
  Job* contact = nullptr;  ///< A job that is killed leaves it behind.

  // The journal.
  wire::History versions;
  std::map<std::string, std::vector<uint64_t>> simulations;
  std::set<uint64_t> gaps;
  std::optional<wire::Operator> launch_operator;

  // What the taps write.
  std::map<BlockId, wire::Frame> spills;
  std::map<uint64_t, uint64_t> spill_owners;  ///< The first step of each live tap that has spilled.
  std::set<uint64_t> lost_steps;

  double full_until = 0;  ///< Writes fail until then.
  double hung_until = 0;  ///< The stagers' writes wait until then.

  /// The step after the last that is spilled, by one rank if that is given.
  uint64_t after_last_spill(std::optional<uint32_t> rank = std::nullopt) const {
    uint64_t end = 0;
    for (const auto& [id, frame] : spills) {
      if (rank.value_or(frame.rank) == frame.rank) end = std::max(end, frame.step + 1);
    }
    return end;
  }

  /// As SpillOwner::find.
  std::optional<uint64_t> live_first_step() const {
    std::optional<uint64_t> latest;
    for (const auto& [tap, first] : spill_owners) latest = std::max(latest.value_or(0), first);
    return latest;
  }
};

}  // namespace jitstager::simulator
