// What a run has stored so far, from its files and its journal.
#pragma once

#include "apps/cli/options.hpp"
#include "formats/files/journal.hpp"
#include "formats/wire/run/catalogue.hpp"

namespace jitstager::apps {

/// The run at the options' first path, narrowed to their steps and timesteps, and to `only_stream`
/// if that is not empty.
struct StoredRun {
  /// `standing` lists the steps that have files and are not superseded. `also_streamed` adds those
  /// that have no file, under --no-store or as they are only journalled. `measured` adds to these
  /// the steps that --keep-last has removed, whose series remain. `everything` lists those that
  /// have a file or are only journalled, superseded or not, and collects problems in `damage` where
  /// the others warn or throw.
  enum class Scope : uint8_t { standing, also_streamed, measured, everything };

  explicit StoredRun(const InputOptions& options, const std::string& only_stream = "",
                     Scope scope = Scope::standing);

  bool is_superseded(const files::StepSummary& step) const {
    return superseded.contains(step.stream) && superseded.at(step.stream).contains(step.step);
  }

  const wire::Location& location_of(const files::StepSummary& step) const {
    return locations.at(step.stream).at(step.step);
  }

  wire::RunDirectory directory;
  wire::ByStep<wire::Location> locations;
  std::vector<files::StepSummary> steps;  ///< By stream, then step.
  std::vector<files::Gap> gaps;
  std::map<std::string, wire::History> histories;
  std::map<std::string, std::string> kernels;  ///< Each kernel's C source, by its hash.
  std::map<std::string, std::set<uint64_t>> superseded;
  uint64_t spilled_steps = 0;  ///< Steps that wait for `recover`.
  std::vector<Path> spill_files;
  std::vector<std::string> damage;

 private:
  void find_spilled(const files::JournalContents& journal);
};

/// A line for each stream: its steps, and how much was kept.
std::string summarise(const StoredRun& run);

}  // namespace jitstager::apps
