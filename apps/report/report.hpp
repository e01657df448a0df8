// What the parts of `report` share.
#pragma once

#include "apps/tools/stored/stored_run.hpp"

namespace jitstager::apps {

struct ReportedRun {
  std::string name;  ///< As the user gave it.
  StoredRun stored;
  Json totals;  ///< One entry for each stream.

  std::vector<const files::StepSummary*> steps_of(const std::string& stream) const {
    std::vector<const files::StepSummary*> steps;
    for (const files::StepSummary& step : stored.steps) {
      if (step.stream == stream) steps.push_back(&step);
    }
    return steps;
  }
};

/// Something that happened at a step, or alike at each of a run of steps.
struct Event {
  std::string kind;  ///< "swap", "placement", "fault", "alert" or "gap"
  uint64_t first = 0;
  uint64_t last = 0;
  std::string text;
};

/// Returns a stream's events in order of their first steps.
std::vector<Event> events_of(const ReportedRun& run, const std::string& stream);

/// The pictures and histograms of a few evenly spaced steps, read from their files.
Json snapshots_of(const ReportedRun& run, const std::string& stream);

using TextTable = std::vector<std::vector<std::string>>;

/// Returns a self-contained HTML page.
std::string write_page(const std::vector<ReportedRun>& runs, const TextTable& totals);
/// Returns a timeline in the Trace Event format, which Perfetto opens.
std::string write_trace(const std::vector<ReportedRun>& runs);

}  // namespace jitstager::apps
