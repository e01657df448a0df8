// `lammps`.
#include <fmt/format.h>

#include <algorithm>

#include "apps/cli/values.hpp"
#include "apps/tools/lammps/route.hpp"
#include "apps/tools/launch/live_run.hpp"
#include "apps/tools/tools.hpp"
#include "formats/files/journal.hpp"
#include "formats/posix/console.hpp"
#include "formats/posix/error.hpp"
#include "stager/run/proposal.hpp"

namespace jitstager::apps {
namespace {

bool adds_tap(const LammpsOptions& options) {
  return !options.every.empty() || !options.replace_dump.empty();
}

bool has_own_tap(const LammpsArguments& arguments) {
  return arguments.script && defines_tap(*arguments.script);
}

using RememberedTap = decltype(stager::Launch::lammps_options);

RememberedTap tap_to_remember(const LammpsOptions& options) {
  if (!adds_tap(options)) return {};
  return {{"every", {options.every}},     {"replace-dump", {options.replace_dump}},
          {"tap", options.columns},       {"compute", options.computes},
          {"elements", options.elements}, {"attr", options.attributes}};
}

/// Under --append without --every or --replace-dump, the tap is that of the last launch which added
/// one. What is given again takes the place of what is remembered.
Options with_remembered_tap(Options options, const LammpsArguments& arguments) {
  LammpsOptions& lammps = options.lammps;
  if (!options.launch.append || lammps.attach || options.out.empty() || adds_tap(lammps) ||
      has_own_tap(arguments))
    return options;
  const Path journal = wire::RunDirectory(options.out).journal();
  if (!files::is_journal(journal)) return options;
  RememberedTap last;
  for (const stager::Launch launch : files::read_journal(journal).launches) {
    if (!launch.lammps_options.empty()) last = launch.lammps_options;
  }
  if (last.empty()) return options;
  lammps.every = last.at("every").at(0);
  if (last.contains("replace-dump")) lammps.replace_dump = last["replace-dump"].at(0);
  if (lammps.columns.empty()) lammps.columns = last["tap"];
  if (lammps.computes.empty()) lammps.computes = last["compute"];
  if (lammps.elements.empty()) lammps.elements = last["elements"];
  if (lammps.attributes.empty()) lammps.attributes = last["attr"];
  return options;
}

/// Says what to type if nothing would be tapped. The linked LAMMPS runs all the same.
void require_tap(const LammpsOptions& options, const LammpsArguments& arguments) {
  if (adds_tap(options) || has_own_tap(arguments)) return;
  std::string advice = "Give --every N with --tap id,x,y,z";
  if (!arguments.script) {
    if (!options.program.empty()) throw UsageError("nothing would be stored. " + advice);
    return;
  }
  const std::vector<ScriptCommand>& commands = arguments.script->commands();
  const auto dump = std::ranges::find_if(commands, [](const ScriptCommand& command) {
    return command[0] == "dump" && command.size() > 1;
  });
  if (dump != commands.end()) {
    advice += fmt::format(", or name one of the script's dumps, as in --replace-dump {}:{}",
                          (*dump)[1], list_dumps(*arguments.script));
  }
  const bool is_certain = arguments.script->unfollowed().empty();
  const std::string message = fmt::format(
      "{} has no `fix smarttap` and there is no --every, so nothing will be stored{}. {}",
      arguments.words[*arguments.script_word],
      is_certain ? "" : " unless a file that it includes has the fix", advice);
  if (!options.program.empty()) throw UsageError(message);
  warn(message);
}

/// The columns are known already, unless a [*], a variable or a fix in the script may add more.
void prove_on_tapped_columns(const LammpsArguments& arguments, const LammpsTap& tap,
                             const Route& route, const stager::Launch& launch,
                             stager::KernelCache& kernels) {
  std::vector<std::string> columns = tap.columns;
  std::erase(columns, "typelabel");
  const wire::Operator& op = launch.operator_for("atoms");
  if (columns.empty() || !op.is_given() || has_own_tap(arguments) ||
      std::ranges::any_of(columns, [](const std::string& name) {
        return name.find_first_of("*$\"'") != std::string::npos;
      }))
    return;
  stager::prove(op, wire::packed_layout(parse_columns(columns), route.attributes),
                launch.taps.strategy, kernels);
}

/// Whether this build has a LAMMPS with our fix linked in.
bool has_own_lammps() {
  return std::filesystem::exists(posix::installed_path("libexec/jitstager-lammps"));
}

void announce(const Route& route) {
  if (!route.announcement.empty()) fmt::print(stderr, "jitstager: {}\n", route.announcement);
}

}  // namespace

int run_lammps(const Options& given) {
  if (given.after_dashes.empty())
    throw UsageError("give LAMMPS's own arguments after --, as in: -- -in in.crack");
  const LammpsArguments arguments(given.after_dashes);
  Options options = with_remembered_tap(given, arguments);
  if (options.lammps.program.empty() && !has_own_lammps() && posix::find_program("lmp"))
    options.lammps.program = "lmp";
  const LammpsOptions& lammps = options.lammps;
  const LammpsTap tap(lammps, arguments);
  const JobRank job = lammps.attach ? own_job_rank() : JobRank{0, options.launch.taps};
  if (lammps.attach && options.out.empty()) throw UsageError("name the run to attach to with -o");
  if (lammps.attach && options.op.is_given() && options.config.empty())
    throw UsageError("with --attach, the operator is given to `jitstager stage`");
  std::optional<stager::Launch> launch;
  if (!lammps.attach) launch = launch_for(options);
  if (!lammps.program.empty() || !lammps.attach) require_tap(lammps, arguments);

  std::optional<LammpsBinary> binary;
  if (!lammps.program.empty()) binary.emplace(lammps.program, lammps.attach);
  if (binary && binary->is_serial() && job.ranks > 1)
    throw UsageError(binary->path.string() +
                     " was built without MPI, so it can have only one rank");
  const Route route = choose_route(options, arguments, tap, binary ? &*binary : nullptr);
  if (lammps.attach) {
    if (job.rank == 0) announce(route);
    ::setenv("JITSTAGER_OUT", wire::RunDirectory(options.out).root().c_str(), 1);
    return start_lammps(route.start, true);
  }

  // One MPI's launcher cannot start another's programs, but a resource manager's starts any.
  const MpiLauncher ours = MpiLauncher::named(options.launch.launcher);
  const bool is_of_one_mpi =
      ours.kind == MpiLauncher::Kind::open_mpi || ours.kind == MpiLauncher::Kind::hydra;
  const MpiLauncher launcher =
      binary && job.ranks > 1 && is_of_one_mpi ? binary->find_launcher() : ours;
  launch->lammps_options = tap_to_remember(lammps);
  stager::KernelCache kernels;
  prove_on_tapped_columns(arguments, tap, route, *launch, kernels);
  prove_operators(*launch, kernels);
  announce(route);
  LiveRun run(*launch, options.launch.stagers, kernels, ours);
  if (const int status = run.wait_until_ready(); status != 0) return status;
  const ScratchDirectory scratch;
  const Path start = scratch.path() / "start";
  posix::publish_file(start, {wire::to_message(route.start)}, posix::Durability::visible);
  posix::Command command =
      local_mpi_job(job.ranks, {posix::installed_path("libexec/jitstager-lammps-rank"), start},
                    scratch, launcher);
  // A LAMMPS that only writes dumps needs nothing of ours, and so runs on if we are killed.
  if (route.start.dumps) command.signal_when_orphaned = 0;
  const SimulationEnd end = supervise(run, command, "LAMMPS", [&route] {
    if (route.start.dumps) wait_for_readers(*route.start.dumps);
  });
  return end.simulation != 0 ? end.simulation : end.storing;
}

}  // namespace jitstager::apps
