// What happened in a run, apart from its steps being stored as usual.
#include <fmt/format.h>

#include "apps/cli/printing.hpp"
#include "apps/report/report.hpp"

namespace jitstager::apps {

std::vector<Event> events_of(const ReportedRun& run, const std::string& stream) {
  std::vector<Event> events;
  std::map<std::string, size_t> latest;  // The index of the last event with each text.
  const auto note = [&](const char* kind, uint64_t step, const std::string& whole) {
    const std::string text = whole.substr(0, whole.find('\n'));
    if (latest.contains(text) && events[latest[text]].last + 1 == step) {
      events[latest[text]].last = step;
      return;
    }
    latest[text] = events.size();
    events.push_back({kind, step, step, text});
  };

  const files::StepSummary* before = nullptr;
  for (const files::StepSummary* step : run.steps_of(stream)) {
    if (before != nullptr && step->version != before->version) {
      std::string text = fmt::format("operator {}", step->version);
      if (const auto history = run.stored.histories.find(stream);
          history != run.stored.histories.end())
        text += ": " + describe(version_at(history->second, step->step));
      note("swap", step->step, text);
    }
    if (before != nullptr && step->placement != before->placement)
      note("placement", step->step,
           fmt::format("from {} to {}", before->placement, step->placement));
    if (step->faults.count > 0)
      note("fault", step->step,
           fmt::format("line {}: {}", step->faults.line, describe(step->faults.kind)));
    if (!step->mismatch.empty()) note("fault", step->step, "stored unfiltered: " + step->mismatch);
    if (!step->untransformed.empty())
      note("fault", step->step, "untransformed: " + step->untransformed);
    for (const std::string& alert : step->alerts) note("alert", step->step, printable(alert));
    if (step->triggered) note("alert", step->step, "the trigger fires");
    if (step->asks_to_stop) note("alert", step->step, "the snippet asks the simulation to stop");
    before = step;
  }
  for (const files::Gap& gap : run.stored.gaps) {
    if (gap.stream == stream) note("gap", gap.step, gap.reason);
  }
  std::ranges::stable_sort(events, {}, &Event::first);
  return events;
}

}  // namespace jitstager::apps
