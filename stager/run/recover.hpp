// Stores the steps that taps have spilled.
#pragma once

#include "stager/cook/kernel_cache.hpp"
#include "stager/run/run_state.hpp"

namespace jitstager::stager {

struct Recovery {
  uint64_t stored = 0;
  uint64_t incomplete = 0;  ///< Some rank's block is missing.
  uint64_t unusable = 0;    ///< A file is damaged, or the blocks do not belong together.
  uint64_t waiting = 0;     ///< They are left for later, since taps may still be running.
  uint64_t lost = 0;        ///< A tap has left word that it could not spill them.
};

struct RecoveryScope {
  std::vector<Path> more;  ///< Spill directories beside those of the run's launches.
  std::string stream;      ///< Empty for all.
  /// Stop at the first step that is not whole: taps that still live may be about to bring it.
  bool stops_at_a_hole = false;
  uint64_t end = UINT64_MAX;  ///< Steps from here on belong to live taps.
};

/// A spill file is removed only once that very block is stored; the others stay, in case the
/// missing blocks turn up.
Recovery recover(RunState& run_state, KernelCache& kernels, const RecoveryScope& scope = {});

/// Takes the launch's directory, and starts the launch in it. Before appending, it stores what the
/// last launch left spilled, up to the first hole unless its taps are relays, which end with their
/// stagers.
std::unique_ptr<RunState> claim_run(const Launch& launch, KernelCache& kernels);

}  // namespace jitstager::stager
