// Runs one seed: it starts the stagers and simulations, does to them what the scenario says, and
// ends with a recovery and the checks.
#pragma once

#include <cstdint>
#include <vector>

namespace jitstager::simulator {

/// These counts show that the seeds do reach the cases that they are meant to.
struct Totals {
  uint64_t steps_stored = 0;
  uint64_t steps_renumbered = 0;
  uint64_t gaps = 0;
  uint64_t operator_changes = 0;
  uint64_t launches = 0;
  uint64_t simulations = 0;
  std::vector<uint64_t> seeds_with_refused_steps;  ///< As in Checker::has_refused_step.
};

/// Throws if a check fails, or if the code under test throws.
void run_seed(uint64_t seed, bool traces, Totals& totals);

/// Runs this many stagers, each with one tap and without faults. Returns the messages that stager 0
/// sends and gets for a step with a quantile, apart from heartbeats.
double leader_messages_per_step(uint32_t stagers);

}  // namespace jitstager::simulator
