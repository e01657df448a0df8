// `swap`, `set`, `trigger` and `stop`.
#include <fmt/format.h>
#include <unistd.h>

#include "apps/cli/builtin.hpp"
#include "apps/cli/printing.hpp"
#include "apps/cli/values.hpp"
#include "apps/steer/steer.hpp"
#include "formats/posix/console.hpp"
#include "formats/posix/error.hpp"
#include "formats/wire/run/run_directory.hpp"
#include "stager/control/commands.hpp"

namespace jitstager::apps {

stager::Change change_for(const Options& options) {
  stager::Change change{.stream = options.stream,
                        .to_version = options.swap.to_version,
                        .undoes = options.swap.undo,
                        .at_step = options.swap.at_step,
                        .transforms = given_transforms(options.op),
                        .arrays = given_arrays(options.op),
                        .selection = options.op.selection,
                        .at_timestep = options.swap.at_timestep};
  if (options.op.has_source()) {
    const OperatorOptions& given = options.op;
    std::vector<std::string> set;
    for (const auto& [name, value] : given_parameters(given))
      set.push_back(fmt::format("{}={}", name, value));
    change.op = load_operator({given.expression, given.snippet, set, given.fields, given.tags});
  } else {
    change.parameters = given_parameters(options.op);
    if (!options.op.fields.empty()) change.fields = parse_fields(options.op.fields);
    if (!options.op.tags.empty()) change.tags = parse_fields(options.op.tags);
  }
  const Ranges ranks(options.swap.ranks, "--ranks");
  for (const auto& [first, last] : ranks.parts()) {
    if (last > UINT32_MAX) throw UsageError("each range of --ranks needs its last rank");
    change.ranks.emplace_back(first, last);
  }
  return change;
}

std::string describe(const stager::ChangeResult& result) {
  std::string text;
  for (const stager::Agreed& agreed : result.changes) {
    text +=
        fmt::format("{}: operator {} {}\n",
                    agreed.stream.empty() ? "streams yet to open" : agreed.stream, agreed.version,
                    wire::describe_start({.first_step = agreed.first_step,
                                          .awaited_timestep = agreed.awaited_timestep}));
  }
  return text;
}

namespace {

int submit(const Options& options, const stager::Change& change) {
  const stager::ChangeResult result = stager::send_command(options.out, change);
  if (!result.warnings.empty()) warn(result.warnings);
  print(options.json ? to_text(result) + "\n" : describe(result));
  return 0;
}

void change_interval(const Options& options) {
  const auto [asked, unable] = stager::send_command(
      options.out, stager::ChangeInterval{options.stream, *options.swap.every});
  for (const std::string& stream : unable)
    warn(fmt::format("'{}' keeps its interval, which its simulation cannot change", stream));
  for (const std::string& stream : options.json ? std::vector<std::string>() : asked)
    print(fmt::format("{}: the simulation is asked for an interval of {}\n", stream,
                      counted(*options.swap.every, "timestep")));
}

void adjust(const Options& options) {
  stager::Adjustment adjustment{.stream = options.stream,
                                .max_overhead = options.tuning.max_overhead,
                                .max_delay = options.tuning.max_delay};
  if (!options.tuning.placement.empty())
    adjustment.placement = Json(options.tuning.placement).get<wire::Placement>();
  if (!options.tuning.schedule.empty()) adjustment.layers = parse_layers(options.tuning.schedule);
  stager::send_command(options.out, adjustment);
  if (!options.json) print("the run is adjusted from here on\n");
}

/// Compares contents, since editors save by renaming as often as by writing in place. A text counts
/// once it has been read twice, so that a file is not sent half written.
int watch(const Options& options) {
  catch_interrupts();
  std::optional<std::string> sent;
  std::string seen = read_text_file(*options.op.snippet, wire::max_snippet_size);
  do {
    std::string text;
    try {
      text = read_text_file(*options.op.snippet, wire::max_snippet_size);
    } catch (const UsageError&) {  // NOLINT(bugprone-empty-catch): an editor is renaming it
    }
    if (std::exchange(seen, text) == text && !text.empty() && sent != text) {
      stager::Change change = change_for(options);
      if (sent) {
        change.at_step.reset();
        change.at_timestep.reset();
      }
      sent = change.op->source;
      exit_status_of([&] { return submit(options, change); });
    }
    ::usleep(100000);
  } while (!interrupted() && wire::RunDirectory(options.out).read_contact());
  return 0;
}

}  // namespace

int swap(const Options& options) {
  const bool goes_back = options.swap.to_version || options.swap.undo;
  if (goes_back && options.op.has_source()) {
    throw UsageError(fmt::format("give either {} or a snippet, not both",
                                 options.swap.undo ? "--undo" : "--to-version"));
  }
  const bool changes_operator = goes_back || options.op.is_given();
  const bool adjusts = !options.tuning.placement.empty() || options.tuning.max_overhead ||
                       !options.tuning.schedule.empty() || options.tuning.max_delay;
  if (!changes_operator && !adjusts && !options.swap.every) {
    throw UsageError(
        "say what to swap to: -e, -f, --fields, --tag, a transform, --cells, --region, --coarsen, "
        "--undo, --to-version, --every, --placement or --schedule");
  }
  if ((adjusts || options.swap.every) &&
      (options.swap.at_step || options.swap.at_timestep || options.swap.watch)) {
    throw UsageError(
        "intervals, placements and schedules change at once, so they go with neither --at-step nor "
        "--watch, nor with --at-timestep");
  }
  if (!options.swap.ranks.empty() && !options.op.has_source())
    throw UsageError("--ranks needs -e or -f");
  if (options.swap.watch && (!options.op.snippet || is_builtin(*options.op.snippet)))
    throw UsageError("--watch needs -f and a file");
  if (options.swap.watch) {
    stager::send_command(options.out, stager::Status());
    return watch(options);
  }
  if (changes_operator) submit(options, change_for(options));
  if (adjusts) adjust(options);
  if (options.swap.every) change_interval(options);
  if (options.json && !changes_operator) print(to_text(stager::ChangeResult{}) + "\n");
  return 0;
}

int trigger(const Options& options) {
  const std::vector<std::string> streams =
      stager::send_command(options.out, stager::FireTrigger{options.stream});
  if (options.json) print(to_text({{"streams", streams}}) + "\n");
  for (const std::string& stream : options.json ? std::vector<std::string>() : streams)
    print(stream + ": the trigger fires in the next step\n");
  return 0;
}

int stop(const Options& options) {
  const std::vector<std::string> streams =
      stager::send_command(options.out, stager::StopSimulation());
  print(options.json ? to_text({{"streams", streams}}) + "\n"
                     : "the simulation is asked to stop; the run ends when it has\n");
  return 0;
}

int set(const Options& options) { return submit(options, change_for(options)); }

}  // namespace jitstager::apps
