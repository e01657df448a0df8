// The HTML page. Runs reach it only as JSON, and page.js puts their texts in as text.
#include "apps/cli/printing.hpp"
#include "apps/report/report.hpp"

namespace jitstager::apps {
namespace {

constexpr std::string_view page_form =
#include <page.html.inc>
    ;
constexpr std::string_view page_script =
#include <page.js.inc>
    ;
constexpr std::string_view chart_library =
#include <chart.min.js.inc>
    ;

/// A list for each measure, with an entry for each step.
Json series_of(const std::vector<const files::StepSummary*>& steps) {
  Json series = {
      {"step", Json::array()}, {"features", Json::object()}, {"measured", Json::object()}};
  for (size_t s = 0; s < steps.size(); ++s) {
    const files::StepSummary& step = *steps[s];
    Json measures = step.timing ? Json(*step.timing) : Json::object();
    measures.update({{"step", step.step},
                     {"timestep", step.timestep},
                     {"records_in", step.records_in},
                     {"records_out", step.records_out},
                     {"bytes_in", step.bytes_in},
                     {"bytes_moved", step.bytes_moved},
                     {"bytes_stored", step.bytes_stored}});
    for (const auto& [name, value] : measures.items()) series[name][s] = value;
    for (const auto& [name, value] : step.series) series["measured"][name][s] = value;
    for (const auto& [label, value] : step.features.items())
      series["features"][label][s] = value.is_number() ? value : Json();
  }
  return series;
}

Json describe_stream(const ReportedRun& run, const std::string& stream) {
  Json events = Json::array();
  for (const auto& [kind, first, last, text] : events_of(run, stream))
    events.push_back({{"kind", kind}, {"first", first}, {"last", last}, {"text", text}});
  Json operators = Json::array();
  const auto history = run.stored.histories.find(stream);
  for (const wire::Version& version :
       history != run.stored.histories.end() ? history->second : wire::History()) {
    Json& entry = operators.emplace_back(version);
    entry["op"]["selection"].erase(wire::listed_ids_key);
    entry["description"] = describe(version);
  }
  return {{"run", run.name},  {"stream", stream},       {"series", series_of(run.steps_of(stream))},
          {"events", events}, {"operators", operators}, {"snapshots", snapshots_of(run, stream)}};
}

/// Inside a script element only a "<" can end the JSON early.
std::string for_script(const Json& json) {
  std::string text;
  for (const char c : to_text(json)) {
    if (c == '<') {
      text += "\\u003c";
    } else {
      text += c;
    }
  }
  return text;
}

}  // namespace

std::string write_page(const std::vector<ReportedRun>& runs, const TextTable& totals) {
  Json data = {{"totals", totals}, {"runs", Json::array()}, {"streams", Json::array()}};
  for (const ReportedRun& run : runs) {
    data["runs"].push_back({{"name", run.name}, {"spilled_steps", run.stored.spilled_steps}});
    for (const Json& stream : run.totals)
      data["streams"].push_back(describe_stream(run, stream["stream"]));
  }
  std::string page(page_form);
  // The marks are filled from last to first, so that the offsets of the earlier ones stay valid.
  const auto fill = [&page](std::string_view mark, std::string_view text) {
    page.replace(page_form.find(mark), mark.size(), text);
  };
  fill("@SCRIPT@", page_script);
  fill("@LIBRARY@", chart_library);
  fill("@DATA@", for_script(data));
  return page;
}

}  // namespace jitstager::apps
