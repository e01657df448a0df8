// `ls`.
#include <fmt/format.h>
#include <fmt/ranges.h>

#include "apps/cli/printing.hpp"
#include "apps/tools/stored/stored_run.hpp"
#include "apps/tools/tools.hpp"
#include "formats/posix/error.hpp"
#include "formats/wire/data/text.hpp"
#include "stager/control/commands.hpp"
#include "stager/run/maintenance.hpp"

namespace jitstager::apps {
namespace {

using MissingParts = wire::ByStep<std::vector<uint32_t>>;

/// Asks the stagers, in one request, which parts are missing. If none are running, looks from this
/// host.
MissingParts find_missing_parts(const StoredRun& run) {
  stager::MaintenanceJob maintenance;
  std::vector<files::StepSummary> parted;
  for (const files::StepSummary& step : run.steps) {
    if (!step.parts.empty())
      maintenance.steps[step.stream].push_back(parted.emplace_back(step).step);
  }
  MissingParts missing;
  if (parted.empty()) return missing;
  try {
    for (const Json& step : stager::send_command(run.directory.root(), maintenance))
      missing[step.at("stream")][step.at("step")] =
          step.at("parts").get<stager::PartCensus>().missing;
  } catch (const Error&) {
    stager::Communicator alone;
    const auto censuses = stager::PartFiles(run.directory).inspect(alone, parted);
    for (size_t s = 0; s < parted.size(); ++s)
      missing[parted[s].stream][parted[s].step] = censuses[s].missing;
  }
  return missing;
}

Json as_json(const StoredRun& run) {
  MissingParts missing = find_missing_parts(run);
  Json steps = Json::array();
  for (const files::StepSummary& step : run.steps) {
    Json entry = step;
    entry.erase("version");
    entry.erase("seal");
    entry.erase("briefing");
    entry["series"] = as_object(step.series);
    entry["superseded"] = run.is_superseded(step);
    entry["operator"] = step.version;
    entry["faults"] = step.faults.count;
    entry["fault_line"] = step.faults.count > 0 ? Json(step.faults.line) : Json();
    entry["fault"] = step.faults.count > 0 ? Json(describe(step.faults.kind)) : Json();
    if (step.mismatch.empty()) entry["mismatch"] = nullptr;
    entry["file"] = !step.has_file() ? Json() : Json(run.location_of(step).path.filename());
    entry["missing_parts"] = missing[step.stream][step.step];
    if (step.untransformed.empty()) entry["untransformed"] = nullptr;
    steps.push_back(std::move(entry));
  }
  Json operators = Json::array();
  for (const auto& [stream, history] : run.histories) {
    for (const wire::Version& version : history) {
      Json entry = version.op;
      entry["selection"].erase(wire::listed_ids_key);
      entry.update({{"stream", stream},
                    {"version", version.number},
                    {"first_step", version.awaited_timestep ? Json() : Json(version.first_step)},
                    {"awaited_timestep", version.awaited_timestep},
                    {"ranks", version.ranks}});
      operators.push_back(std::move(entry));
    }
  }
  return {{"steps", steps},
          {"operators", operators},
          {"gaps", run.gaps},
          {"spilled_steps", run.spilled_steps}};
}

std::string note_on(const files::StepSummary& step) {
  if (!step.mismatch.empty()) return "unfiltered: the operator did not fit";
  if (!step.untransformed.empty())
    return "untransformed: " + step.untransformed.substr(0, step.untransformed.find('\n'));
  if (step.faults.count == 0 && !step.alerts.empty()) return "alert";
  if (step.faults.count == 0 && (step.triggered || step.is_quiet))
    return step.triggered ? "triggered" : "quiet";
  if (step.faults.count == 0) return step.only_streamed ? "streamed, and not stored" : "";
  return fmt::format("line {}: {}", step.faults.line, describe(step.faults.kind));
}

/// Lists each stream's arrays, at every step where they change.
std::string arrays_of(const StoredRun& run) {
  std::string text;
  std::map<std::string, std::string> last;
  for (const files::StepSummary& step : run.steps) {
    std::string line;
    for (const grid::Array& array : step.arrays)
      line += fmt::format("{} {} {}", line.empty() ? "" : ",", array.name, describe(array));
    if (std::exchange(last[step.stream], line) != line)
      text += fmt::format("{}: arrays from step {}:{}\n", step.stream, step.step,
                          line.empty() ? " none" : line);
  }
  return text.empty() ? text : "\n" + text;
}

std::string as_text(const StoredRun& run) {
  using fmt::to_string;
  std::vector<std::vector<std::string>> rows = {{"stream", "step", "timestep", "in", "kept",
                                                 "share", "operator", "placement", "faults",
                                                 "moved", "time to data", ""}};
  for (const files::StepSummary& step : run.steps) {
    rows.push_back({step.stream, to_string(step.step), to_string(step.timestep),
                    to_string(step.records_in), to_string(step.records_out),
                    format_share(step.records_out, step.records_in), to_string(step.version),
                    step.placement, to_string(step.faults.count),
                    format_bytes(static_cast<double>(step.bytes_moved)),
                    step.timing ? format_seconds(step.timing->time_to_data) : "-",
                    run.is_superseded(step) ? "superseded" : note_on(step)});
  }
  std::string text = run.steps.empty() ? "No steps are stored.\n" : format_table(rows);
  text += arrays_of(run);
  text += run.histories.empty() ? "" : "\n";
  for (const auto& [stream, history] : run.histories) {
    for (const wire::Version& version : history) {
      text += fmt::format("{}: operator {} {}: {}\n", stream, version.number,
                          describe_start(version), describe(version));
    }
  }
  files::AlertTally tally;
  for (const files::StepSummary& step : run.steps) {
    if (!run.is_superseded(step)) tally.add(step);
  }
  for (const files::CountedAlert& alert : tally.alerts()) text += alert.describe() + "\n";
  for (const files::Gap& gap : run.gaps) {
    text += fmt::format("{}: step {} (timestep {}) is absent: {}\n", gap.stream, gap.step,
                        gap.timestep, printable(gap.reason.substr(0, gap.reason.find('\n'))));
  }
  for (const auto& [stream, steps] : find_missing_parts(run)) {
    for (const auto& [step, stagers] : steps) {
      if (!stagers.empty())
        text += fmt::format("{}: step {} has parts out of reach, of the stagers {}\n", stream, step,
                            fmt::join(stagers, ", "));
    }
  }
  if (run.spilled_steps > 0)
    text += fmt::format("{} spilled; `jitstager recover` stores those that are whole\n",
                        counted_as_subject(run.spilled_steps, "step"));
  return text;
}

/// A step has several kernels where its ranks differ in layout, variant or placement.
std::string kernels_of(const StoredRun& run, uint64_t index) {
  std::string text;
  for (const files::StepSummary& step : run.steps) {
    if (step.step != index) continue;
    for (const std::string& hash : step.kernels) {
      if (!run.kernels.contains(hash)) throw Error("the journal has lost the kernel " + hash);
      text += fmt::format(
          "/* Kernel {} of step {} of '{}', operator {}. It calls the snippet's functions. "
          "*/\n{}\n",
          hash, index, step.stream, step.version, run.kernels.at(hash));
    }
  }
  if (text.empty()) throw UsageError(fmt::format("no kernel is on record for step {}", index));
  return text;
}

}  // namespace

int list_run(const Options& options) {
  InputOptions with_superseded = options.input;
  with_superseded.superseded = true;
  const StoredRun run(with_superseded, options.stream, StoredRun::Scope::also_streamed);
  if (options.kernel_of) {
    const std::string source = kernels_of(run, *options.kernel_of);
    print(options.json ? to_text({{"kernel", source}}) + "\n" : source);
    return 0;
  }
  print(options.json ? to_text(as_json(run), 2) + "\n" : as_text(run));
  return 0;
}

}  // namespace jitstager::apps
