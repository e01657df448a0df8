// `report`: the totals.
#include <fcntl.h>
#include <fmt/format.h>

#include <algorithm>
#include <numeric>

#include "apps/cli/printing.hpp"
#include "apps/report/report.hpp"
#include "formats/wire/data/text.hpp"

namespace jitstager::apps {
namespace {

using files::StepSummary;
using files::Timing;

struct Part {
  const char* key;
  const char* label;
  double Timing::* member;
};

constexpr auto parts = std::to_array<Part>({
    {"time_to_data", "time to data", &Timing::time_to_data},
    {"blocked", "  blocked in the simulation", &Timing::blocked},
    {"queued", "  queued", &Timing::queued},
    {"pulled", "  pulled", &Timing::pulled},
    {"processed", "  processed", &Timing::processed},
    {"stored", "  stored", &Timing::stored},
    {"transformed", "    of which transforms", &Timing::transformed},
    {"since_interval", "from the compute interval's start", &Timing::since_interval},
    {"stager_cpu", "stagers' CPU time", &Timing::stager_cpu},
});

Json spread_of(const std::vector<const StepSummary*>& steps, double Timing::* member) {
  std::vector<double> values;
  for (const StepSummary* step : steps) {
    if (step->timing) values.push_back(*step->timing.*member);
  }
  if (values.empty()) return nullptr;
  std::ranges::sort(values);
  return {{"median", std::midpoint(values[(values.size() - 1) / 2], values[values.size() / 2])},
          {"max", values.back()},
          {"total", std::reduce(values.begin(), values.end())}};
}

Json sum_up(const std::vector<const StepSummary*>& steps, const StoredRun& run,
            const std::string& stream) {
  const auto total = [&steps](auto of) {
    return std::transform_reduce(
        steps.begin(), steps.end(), uint64_t{0}, std::plus{},
        [&of](const StepSummary* step) -> uint64_t { return std::invoke(of, *step); });
  };
  std::map<std::string, uint64_t> placements;
  std::map<std::string, uint64_t> transports;
  std::set<uint32_t> versions;
  std::map<std::string, uint64_t> compaction;
  for (const StepSummary* step : steps) {
    ++placements[step->placement];
    ++transports[step->transport];
    versions.insert(step->version);
    for (const auto& [name, count] : step->compaction) compaction[name] += count;
  }
  files::AlertTally alerts;
  std::vector<files::SeriesValue> series;
  for (const StepSummary* step : steps) {
    alerts.add(*step);
    series = step->series;
  }
  Json timing;
  for (const Part& part : parts) timing[part.key] = spread_of(steps, part.member);
  return {
      {"stream", stream},
      {"steps", steps.size()},
      {"records_in", total(&StepSummary::records_in)},
      {"records_out", total(&StepSummary::records_out)},
      {"bytes_in", total([](const StepSummary& step) { return !step.bytes_in; }) > 0
                       ? Json()
                       : Json(total([](const StepSummary& step) { return *step.bytes_in; }))},
      {"bytes_moved", total(&StepSummary::bytes_moved)},
      {"bytes_stored", total(&StepSummary::bytes_stored)},
      {"faults", total([](const StepSummary& step) { return step.faults.count; })},
      {"unfiltered_steps", total([](const StepSummary& step) { return !step.mismatch.empty(); })},
      {"gaps", std::ranges::count(run.gaps, stream, &files::Gap::stream)},
      {"operators", versions},
      {"placements", placements},
      {"transports", transports},
      {"compaction", compaction},
      {"last_series", as_object(series)},
      {"alerts", alerts.alerts()},
      {"timing", timing}};
}

std::string count_by_kind(const Json& counts) {
  std::string text;
  for (const auto& [kind, count] : counts.items())
    text += fmt::format("{}{} {}", text.empty() ? "" : ", ", kind, to_text(count));
  return text;
}

std::string render_compaction(const Json& counts) {
  if (counts.empty()) return "";
  const auto count = [&counts](const char* key) { return counts.value(key, uint64_t{0}); };
  const auto bytes = [&count](const char* key) {
    return format_bytes(static_cast<double>(count(key)));
  };
  return fmt::format(
      "  arrays: {} slabs of {}\n"
      "    morphing dropped {} that were overwritten\n"
      "    buffering left {} writes of {} runs of cells\n"
      "    stealing served {} before they were stored\n\n",
      count("slabs"), bytes("bytes"), bytes("bytes_overwritten"), count("writes"), count("runs"),
      bytes("bytes_stolen"));
}

std::string render(const Json& stream) {
  const auto number = [&stream](const char* key) { return stream[key].get<uint64_t>(); };
  std::string text = fmt::format(
      "{}: {}{}\n"
      "  moved {}, stored {}\n"
      "  operators used: {}; steps by placement: {}; by transport: {}\n"
      "  {}, {}, {}\n\n",
      stream["stream"].get<std::string>(), counted(number("steps"), "step"),
      number("records_in") == 0
          ? ""
          : fmt::format(", kept {} of {} records ({})", number("records_out"), number("records_in"),
                        format_share(number("records_out"), number("records_in"))),
      format_bytes(stream["bytes_moved"]), format_bytes(stream["bytes_stored"]),
      stream["operators"].size(), count_by_kind(stream["placements"]),
      count_by_kind(stream["transports"]), counted(number("faults"), "faulted record"),
      counted(number("unfiltered_steps"), "unfiltered step"), counted(number("gaps"), "gap"));
  for (const auto& [name, value] : stream["last_series"].items())
    text += fmt::format("  {} = {} in the last step\n", name,
                        value.is_string() ? value.get<std::string>() : to_text(value));
  for (const files::CountedAlert alert : stream["alerts"])
    text += fmt::format("  {}\n", alert.describe());
  if (!stream["last_series"].empty() || !stream["alerts"].empty()) text += "\n";
  text += render_compaction(stream["compaction"]);
  std::vector<std::vector<std::string>> rows = {{"per step", "median", "longest", "total"}};
  for (const Part& part : parts) {
    const Json& spread = stream["timing"][part.key];
    if (spread.is_null()) return text;
    rows.push_back({part.label, format_seconds(spread["median"]), format_seconds(spread["max"]),
                    format_seconds(spread["total"])});
  }
  return text + format_table(rows);
}

std::string render(const ReportedRun& run) {
  std::string text;
  for (const Json& stream : run.totals) text += (text.empty() ? "" : "\n") + render(stream);
  if (run.totals.empty()) text = "No steps are stored.\n";
  if (run.stored.spilled_steps > 0)
    text += fmt::format("\n{} spilled, for `jitstager recover` to store\n",
                        counted_as_subject(run.stored.spilled_steps, "step"));
  return text;
}

void write_text(const Path& path, const std::string& text) {
  posix::File(path, O_WRONLY | O_CREAT | O_TRUNC).write(text);
}

}  // namespace

std::vector<std::vector<std::string>> compare(const std::vector<ReportedRun>& runs) {
  std::vector<std::vector<std::string>> rows = {{""},
                                                {"steps"},
                                                {"records in"},
                                                {"kept"},
                                                {"moved"},
                                                {"stored"},
                                                {"operators"},
                                                {"faulted records"},
                                                {"gaps"},
                                                {"median time to data"},
                                                {"median blocked"},
                                                {"stagers' CPU time"}};
  for (const ReportedRun& run : runs) {
    for (const Json& stream : run.totals) {
      const auto time = [&stream](const char* part, const char* figure) {
        const Json& spread = stream["timing"][part];
        return spread.is_null() ? "-" : format_seconds(spread[figure]);
      };
      const std::vector<std::string> column = {
          run.name + ": " + stream["stream"].get<std::string>(),
          to_text(stream["steps"]),
          to_text(stream["records_in"]),
          format_share(stream["records_out"], stream["records_in"]),
          format_bytes(stream["bytes_moved"]),
          format_bytes(stream["bytes_stored"]),
          to_text(stream["operators"].size()),
          to_text(stream["faults"]),
          to_text(stream["gaps"]),
          time("time_to_data", "median"),
          time("blocked", "median"),
          time("stager_cpu", "total")};
      for (size_t row = 0; row < rows.size(); ++row) rows[row].push_back(column.at(row));
    }
  }
  return rows;
}

ReportedRun open_run(const Options& options, const std::string& name) {
  InputOptions input = options.input;
  input.paths = {name};
  ReportedRun run{name, StoredRun(input, options.stream, StoredRun::Scope::also_streamed),
                  Json::array()};
  std::set<std::string> streams;
  for (const StepSummary& step : run.stored.steps) streams.insert(step.stream);
  for (const files::Gap& gap : run.stored.gaps) streams.insert(gap.stream);
  for (const std::string& stream : streams)
    run.totals.push_back(sum_up(run.steps_of(stream), run.stored, stream));
  return run;
}

int report(const Options& options) {
  std::vector<ReportedRun> runs;
  Json entries = Json::array();
  for (const std::string& name : options.input.paths) {
    const ReportedRun& run = runs.emplace_back(open_run(options, name));
    entries.push_back(
        {{"run", name}, {"streams", run.totals}, {"spilled_steps", run.stored.spilled_steps}});
  }
  if (!options.report.html.empty())
    write_text(options.report.html, write_page(page_data(runs, snapshot_of), "showReport(data);"));
  if (!options.report.trace.empty()) write_text(options.report.trace, write_trace(runs));
  if (options.json) {
    print(to_text(runs.size() == 1 ? entries[0] : Json{{"runs", entries}}, 2) + "\n");
  } else {
    print(runs.size() == 1 ? render(runs[0]) : format_table(compare(runs)));
  }
  return 0;
}

}  // namespace jitstager::apps
