// What the parts of `report` share.
#pragma once

#include <functional>
#include <span>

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

ReportedRun open_run(const Options& options, const std::string& name);

/// For each measure that the charts show, a list of at most a few hundred marks.
Json series_of(std::span<const files::StepSummary* const> steps);

/// The column that holds a coordinate, such as "x", if there is one.
std::optional<size_t> find_axis(const wire::Schema& schema, const std::string& axis);
/// Six digits are enough to draw with. What is not finite becomes null.
Json rounded(double value);
/// The few, evenly spaced steps whose contents are shown. Most of them stay as a run grows.
std::vector<const files::StepSummary*> steps_to_show(const ReportedRun& run,
                                                     const std::string& stream);
/// A step's picture and histograms, read from its file. It is null, with a warning, if that fails.
Json snapshot_of(const ReportedRun& run, const files::StepSummary& step);

/// A column of totals for each stream of each run.
std::vector<std::vector<std::string>> compare(const std::vector<ReportedRun>& runs);

/// All that page.js draws. `for_step` gives the entry for each of the steps_to_show().
Json page_data(const std::vector<ReportedRun>& runs,
               const std::function<Json(const ReportedRun&, const files::StepSummary&)>& for_step);
/// Returns a self-contained HTML page, which gives `data` to `script` as the variable of that name.
std::string write_page(const Json& data, std::string_view script);
/// Returns a timeline in the Trace Event format, which Perfetto opens.
std::string write_trace(const std::vector<ReportedRun>& runs);

int report(const Options& options);

}  // namespace jitstager::apps
