// `report`.
#include <fmt/format.h>

#include <algorithm>
#include <numeric>

#include "apps/cli/printing.hpp"
#include "apps/tools/stored_run.hpp"
#include "apps/tools/tools.hpp"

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

Json sum_up(const StoredRun& run, const std::string& stream) {
  std::vector<const StepSummary*> steps;
  for (const StepSummary& step : run.steps) {
    if (step.stream == stream) steps.push_back(&step);
  }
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
  Json timing;
  for (const Part& part : parts) timing[part.key] = spread_of(steps, part.member);
  return {
      {"stream", stream},
      {"steps", steps.size()},
      {"records_in", total(&StepSummary::records_in)},
      {"records_out", total(&StepSummary::records_out)},
      {"bytes_moved", total(&StepSummary::bytes_moved)},
      {"bytes_stored", total(&StepSummary::bytes_stored)},
      {"faults", total([](const StepSummary& step) { return step.faults.count; })},
      {"unfiltered_steps", total([](const StepSummary& step) { return !step.mismatch.empty(); })},
      {"gaps", std::ranges::count(run.gaps, stream, &files::Gap::stream)},
      {"operators", versions},
      {"placements", placements},
      {"transports", transports},
      {"compaction", compaction},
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
      "{}: {} steps, kept {} of {} records ({})\n"
      "  moved {}, stored {}\n"
      "  operators used: {}; steps by placement: {}; by transport: {}\n"
      "  {} faulted records, {} unfiltered steps, {} gaps\n\n",
      stream["stream"].get<std::string>(), number("steps"), number("records_out"),
      number("records_in"), format_share(number("records_out"), number("records_in")),
      format_bytes(stream["bytes_moved"]), format_bytes(stream["bytes_stored"]),
      stream["operators"].size(), count_by_kind(stream["placements"]),
      count_by_kind(stream["transports"]), number("faults"), number("unfiltered_steps"),
      number("gaps"));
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

}  // namespace

int report(const Options& options) {
  const StoredRun run(options, StoredRun::Scope::also_streamed);
  std::set<std::string> names;
  for (const StepSummary& step : run.steps) names.insert(step.stream);
  for (const files::Gap& gap : run.gaps) names.insert(gap.stream);
  Json streams = Json::array();
  std::string text;
  for (const std::string& name : names) {
    streams.push_back(sum_up(run, name));
    text += (text.empty() ? "" : "\n") + render(streams.back());
  }
  if (names.empty()) text = "No steps are stored.\n";
  if (run.spilled_steps > 0)
    text += fmt::format("\n{} steps are spilled, and wait for `jitstager recover`\n",
                        run.spilled_steps);
  print(options.json
            ? to_text({{"streams", streams}, {"spilled_steps", run.spilled_steps}}, 2) + "\n"
            : text);
  return 0;
}

}  // namespace jitstager::apps
