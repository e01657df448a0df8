// What a run has stored so far, from its files and its journal.
#pragma once

#include "apps/cli/options.hpp"
#include "formats/files/journal.hpp"

namespace jitstager::apps {

/// Narrowed to the options' stream, steps and timesteps.
struct StoredRun {
  explicit StoredRun(const Options& options);

  wire::RunDirectory directory;
  std::vector<files::StepSummary> steps;  ///< By stream, then step.
  std::vector<files::Gap> gaps;
  std::map<std::string, wire::History> histories;
  std::map<std::string, std::string> kernels;  ///< Their C, by its hash.
  uint64_t spilled_steps = 0;                  ///< Those that wait for `recover`.
};

/// A line for each stream: its steps, and how much was kept.
std::string summarise(const StoredRun& run);

}  // namespace jitstager::apps
