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

constexpr size_t max_events = 2000;
constexpr ptrdiff_t max_operators = 500;

Json describe_stream(const ReportedRun& run, const std::string& stream) {
  Json events = Json::array();
  const std::vector<Event> all_events = events_of(run, stream);
  for (const auto& [kind, first, last, text] : all_events) {
    if (events.size() == max_events) break;
    events.push_back({{"kind", kind}, {"first", first}, {"last", last}, {"text", text}});
  }
  Json operators = Json::array();
  const auto history = run.stored.histories.find(stream);
  for (const wire::Version& version :
       history != run.stored.histories.end() ? history->second : wire::History()) {
    Json& entry = operators.emplace_back(version);
    entry["op"]["selection"].erase(wire::listed_ids_key);
    entry["description"] = describe_start(version) + ": " + describe(version);
  }
  if (operators.size() > max_operators)
    operators.erase(operators.begin(), operators.end() - max_operators);
  return {{"run", run.name},
          {"stream", stream},
          {"series", series_of(run.steps_of(stream))},
          {"events", events},
          {"event_count", all_events.size()},
          {"operators", operators},
          {"snapshots", Json::array()}};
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

Json page_data(const std::vector<ReportedRun>& runs,
               const std::function<Json(const ReportedRun&, const files::StepSummary&)>& for_step) {
  Json data = {{"totals", compare(runs)}, {"runs", Json::array()}, {"streams", Json::array()}};
  for (const ReportedRun& run : runs) {
    data["runs"].push_back({{"name", run.name}, {"spilled_steps", run.stored.spilled_steps}});
    for (const Json& totals : run.totals) {
      Json& stream = data["streams"].emplace_back(describe_stream(run, totals["stream"]));
      for (const files::StepSummary* step : steps_to_show(run, totals["stream"])) {
        if (Json snapshot = for_step(run, *step); !snapshot.is_null())
          stream["snapshots"].push_back(std::move(snapshot));
      }
    }
  }
  return data;
}

std::string write_page(const Json& data, std::string_view script) {
  std::string page(page_form);
  // The marks are filled from last to first, so that the offsets of the earlier ones stay valid.
  const auto fill = [&page](std::string_view mark, std::string_view text) {
    page.replace(page_form.find(mark), mark.size(), text);
  };
  fill("@SCRIPT@", std::string(page_script).append(script));
  fill("@LIBRARY@", chart_library);
  fill("@DATA@", for_script(data));
  return page;
}

}  // namespace jitstager::apps
