// `run`, `lammps` and `stage`.
#include <fmt/format.h>
#include <unistd.h>

#include <algorithm>
#include <csignal>
#include <regex>

#include "apps/cli/values.hpp"
#include "apps/tools/launch/live_run.hpp"
#include "apps/tools/tools.hpp"
#include "formats/files/journal.hpp"
#include "formats/posix/console.hpp"
#include "formats/posix/error.hpp"
#include "stager/run/proposal.hpp"

namespace jitstager::apps {
namespace {

std::vector<std::string> tapped_columns(const LammpsOptions& options) {
  return options.columns.empty() ? std::vector<std::string>{"id", "type", "x", "y", "z"}
                                 : parse_fields(options.columns);
}

/// The script's path, if LAMMPS is given one.
std::optional<std::string> find_script(const std::vector<std::string>& arguments) {
  const auto flag = std::ranges::find_if(
      arguments, [](const auto& word) { return word == "-in" || word == "-i"; });
  if (flag == arguments.end()) return std::nullopt;
  if (flag + 1 == arguments.end()) throw UsageError("-in needs a script");
  if (::access(flag[1].c_str(), R_OK) != 0)
    throw UsageError(fmt::format("cannot read {}: {}", flag[1], std::strerror(errno)));
  return flag[1];
}

/// Whether the script itself may define a tap. One that comes on standard input cannot be read
/// here.
bool mentions_tap(const std::optional<std::string>& script) {
  return script && std::filesystem::is_regular_file(*script) &&
         posix::read_file(*script).find("smarttap") != std::string::npos;
}

using RememberedTap = decltype(stager::Launch::lammps_options);

RememberedTap tap_to_remember(const LammpsOptions& options) {
  if (options.every.empty()) return {};
  return {{"every", {options.every}},
          {"tap", options.columns},
          {"compute", options.computes},
          {"elements", options.elements}};
}

/// Under --append without --every, the tap is that of the last launch which added one. What is
/// given again takes the place of what is remembered.
Options with_remembered_tap(Options options, const std::optional<std::string>& script) {
  if (!options.launch.append || options.lammps.attach || options.out.empty() ||
      !options.lammps.every.empty() || mentions_tap(script))
    return options;
  const Path journal = wire::RunDirectory(options.out).journal();
  if (!files::is_journal(journal)) return options;
  RememberedTap last;
  for (const stager::Launch launch : files::read_journal(journal).launches) {
    if (!launch.lammps_options.empty()) last = launch.lammps_options;
  }
  if (last.empty()) return options;
  options.lammps.every = last.at("every").at(0);
  if (options.lammps.columns.empty()) options.lammps.columns = last["tap"];
  if (options.lammps.computes.empty()) options.lammps.computes = last["compute"];
  if (options.lammps.elements.empty()) options.lammps.elements = last["elements"];
  return options;
}

/// jitstager-lammps and its arguments. The words are passed as they are, and never go through
/// LAMMPS's own parser.
std::vector<std::string> lammps_program(const Options& options) {
  const Path program = posix::installed_path("libexec/jitstager-lammps");
  if (!std::filesystem::exists(program))
    throw UsageError("this build has no LAMMPS; install liblammps-dev and build again");
  if (options.lammps.every.empty() &&
      (!options.lammps.columns.empty() || !options.lammps.computes.empty() ||
       !options.lammps.elements.empty())) {
    throw UsageError("--tap, --compute and --elements need --every");
  }
  std::vector<std::string> words{program};
  if (!options.lammps.every.empty()) {
    if (!std::regex_match(options.lammps.every, std::regex("[1-9][0-9]{0,8}|v_\\w+"))) {
      throw UsageError("--every needs a number of timesteps above zero, or v_NAME");
    }
    const std::vector<std::string> columns = tapped_columns(options.lammps);
    for (const std::string& column : columns) {
      if (!wire::lammps_type(column))
        throw UsageError("--tap names '" + column + "', which is no attribute of `dump custom`");
    }
    words.insert(words.end(),
                 {"--fix", fmt::format("{} {}", options.lammps.every, fmt::join(columns, " "))});
  }
  for (const std::string& compute : options.lammps.computes) {
    if (!std::regex_match(compute, std::regex("\\s*\\w+\\s+\\w+\\s+\\S.*"))) {
      throw UsageError("--compute '" + compute + "' is not of the form 'ID GROUP STYLE ...'");
    }
    words.insert(words.end(), {"--compute", compute});
  }
  for (const std::string& element : options.lammps.elements)
    words.insert(words.end(), {"--element", element});
  words.emplace_back("--");
  words.insert(words.end(), options.after_dashes.begin(), options.after_dashes.end());
  return words;
}

/// With --every the columns are known already, unless a [*] or a fix in the script may add more.
void prove_on_tapped_columns(const LammpsOptions& options, const std::optional<std::string>& script,
                             const stager::Launch& launch, stager::KernelCache& kernels) {
  const std::vector<std::string> columns = tapped_columns(options);
  if (options.every.empty() || !launch.operator_for("atoms").is_given() ||
      std::ranges::any_of(columns,
                          [](const auto& name) { return name.find('*') != std::string::npos; }) ||
      mentions_tap(script)) {
    return;
  }
  stager::prove(launch.operator_for("atoms"), wire::packed_layout(parse_columns(columns), {"dt"}),
                launch.taps.strategy, kernels);
}

}  // namespace

int run_program(const Options& options) {
  if (options.after_dashes.empty()) throw UsageError("give the program to run after --");
  if (!posix::find_program(options.after_dashes[0]))
    throw UsageError("cannot find a program called " + options.after_dashes[0]);
  const stager::Launch launch = launch_for(options);
  stager::KernelCache kernels;
  prove_operators(launch, kernels);
  LiveRun run(launch, options.launch.stagers, kernels);
  if (const int status = run.wait_until_ready(); status != 0) return status;
  return supervise(run,
                   {.arguments = options.after_dashes,
                    .environment = environment_for_mpirun(),
                    .signal_when_orphaned = SIGTERM},
                   options.after_dashes[0]);
}

int run_lammps(const Options& given) {
  if (given.after_dashes.empty())
    throw UsageError("give LAMMPS's own arguments after --, as in: -- -in in.crack");
  const std::optional<std::string> script = find_script(given.after_dashes);
  const Options options = with_remembered_tap(given, script);
  const std::vector<std::string> program = lammps_program(options);
  if (options.lammps.attach) {
    if (options.out.empty()) throw UsageError("name the run to attach to with -o");
    if (options.op.is_given() && options.config.empty())
      throw UsageError("with --attach, the operator is given to `jitstager stage`");
    ::setenv("JITSTAGER_OUT", wire::RunDirectory(options.out).root().c_str(), 1);
    posix::become(program);
  }
  stager::Launch launch = launch_for(options);
  launch.lammps_options = tap_to_remember(options.lammps);
  if (options.lammps.every.empty() && script && std::filesystem::is_regular_file(*script) &&
      !mentions_tap(script)) {
    warn(*script +
         " has no `fix smarttap` and there is no --every, so nothing will be stored unless a file "
         "that it includes has the fix");
  }
  stager::KernelCache kernels;
  prove_on_tapped_columns(options.lammps, script, launch, kernels);
  prove_operators(launch, kernels);
  LiveRun run(launch, options.launch.stagers, kernels);
  if (const int status = run.wait_until_ready(); status != 0) return status;
  const ScratchDirectory scratch;
  return supervise(run, local_mpi_job(options.launch.taps, program, scratch), "LAMMPS");
}

int stage(const Options& options) {
  const stager::Launch launch = launch_for(options);
  if (launch.taps.transport == wire::Transport::file ||
      launch.taps.transport == wire::Transport::null) {
    throw UsageError("--transport " + options.tap.transport +
                     " uses no stagers; use it with run, lammps or replay");
  }
  {
    stager::KernelCache kernels;
    prove_operators(launch, kernels);
  }
  const LaunchFile file(launch);
  posix::become({posix::installed_path("libexec/jitstager-stage"), file.path});
}

}  // namespace jitstager::apps
