// `warpx`.
#include <fmt/format.h>
#include <fmt/ranges.h>

#include <csignal>

#include <cstdlib>

#include "apps/tools/lammps/rank.hpp"
#include "apps/tools/launch/live_run.hpp"
#include "apps/tools/tools.hpp"
#include "apps/tools/warpx/program.hpp"
#include "apps/tools/warpx/tap.hpp"
#include "formats/posix/error.hpp"
#include "stager/run/proposal.hpp"

namespace jitstager::apps {
namespace {

/// Refuses an operator for a stream that there will not be, or for columns that it will not have.
void prove_on_species(const WarpxTap& tap, const stager::Launch& launch,
                      stager::KernelCache& kernels) {
  const std::vector<std::string> streams = tap.streams();
  for (const auto& [stream, op] : launch.operators) {
    if (op.is_empty() && op.transforms.empty()) continue;
    if (!stream.empty() && std::ranges::count(streams, stream) == 0) {
      throw UsageError(fmt::format("this output has no stream '{}'. {}", stream,
                                   wire::suggest(stream, streams)));
    }
    std::optional<wire::Schema> columns;
    for (const std::string& name : streams) {
      if (&launch.operator_for(name) != &op) continue;
      if (name == wire::fields_stream && columns && !op.is_expression) {
        // A snippet for all streams may be meant for the cells, if it has no FILTER.
        if (!kernels.vet({.op = op, .guess_columns = true})->has_filter) columns.reset();
      } else if (name != wire::fields_stream) {
        columns = tap.columns_of(name);
        if (!columns) break;
      }
    }
    if (columns)
      stager::prove(op, wire::packed_layout(*columns, {"dt"}), launch.taps.strategy, kernels);
  }
}

void announce_routes(const WarpxProgram& program, const WarpxTap& tap) {
  std::vector<std::string> routes;
  if (!tap.in_place().empty())
    routes.push_back(fmt::format("{} in place", fmt::join(tap.in_place(), ", ")));
  if (!tap.through_engine().empty())
    routes.push_back(fmt::format("{} through ADIOS2", fmt::join(tap.through_engine(), ", ")));
  fmt::print(stderr, "jitstager: tapping {} in {}: {}\n", program.is_python() ? "pywarpx" : "WarpX",
             program.path().string(), fmt::join(routes, "; "));
}

/// One MPI's launcher cannot start another's programs, so one that lies beside WarpX comes first.
MpiLauncher launcher_for(const WarpxProgram& program, const LaunchOptions& options) {
  const Path beside = program.path().parent_path() / "mpiexec";
  return MpiLauncher::named(options.launcher.empty() && options.taps > 1 && exists(beside)
                                ? beside.string()
                                : options.launcher);
}

}  // namespace

int run_warpx(const Options& options) {
  const Deck deck(options.after_dashes);
  if (!deck.has("geometry.dims"))
    throw UsageError(options.after_dashes[0] + " is no WarpX deck: it does not set geometry.dims");
  WarpxTap tap(options, deck);
  const bool attaches = options.warpx.attach;
  if (attaches && options.out.empty()) throw UsageError("name the run to attach to with -o");
  if (attaches && options.op.is_given() && options.config.empty())
    throw UsageError("with --attach, the operator is given to `jitstager stage`");
  std::optional<stager::Launch> launch;
  std::optional<stager::KernelCache> kernels;
  if (!attaches) {
    launch = launch_for(options);
    prove_on_species(tap, *launch, kernels.emplace());
    prove_operators(*launch, *kernels);
  }

  WarpxProgram program(options.warpx, deck.text("geometry.dims"));
  if (program.can_read_in_place()) tap.read_in_place();
  std::vector<std::string> arguments = options.after_dashes;
  std::ranges::move(tap.keys(), std::back_inserter(arguments));
  // WarpX ends its run in good order at a break signal. This one does nothing where none is
  // expected.
  arguments.push_back(
      fmt::format("warpx.break_signals={} {}", deck.text("warpx.break_signals"), SIGURG));
  ::setenv("JITSTAGER_STOP_SIGNAL", std::to_string(SIGURG).c_str(), 1);
  if (!tap.through_engine().empty()) {
    program.try_engine(
        fmt::format("{} would go through our ADIOS2 engine, unless --only leaves that out",
                    fmt::join(tap.through_engine(), ", ")));
    std::ranges::move(engine_keys(tap.diagnostic()), std::back_inserter(arguments));
    for (const auto& [name, value] : engine_variables()) ::setenv(name.c_str(), value.c_str(), 1);
  }
  const std::vector<std::string> command = program.command(arguments, tap.for_driver());
  if (!attaches || own_job_rank().rank == 0) announce_routes(program, tap);
  if (attaches) {
    ::setenv("JITSTAGER_OUT", wire::RunDirectory(options.out).root().c_str(), 1);
    posix::become(command);
  }
  if (options.launch.taps > 1 && !program.has_mpi())
    throw UsageError("the WarpX of " + program.path().string() +
                     " was built without MPI, so it can have only one rank");

  LiveRun run(*launch, options.launch.stagers, *kernels,
              MpiLauncher::named(options.launch.launcher));
  if (const int status = run.wait_until_ready(); status != 0) return status;
  const ScratchDirectory scratch;
  const SimulationEnd end = supervise(
      run,
      local_mpi_job(options.launch.taps, command, scratch, launcher_for(program, options.launch)),
      "WarpX");
  return end.simulation != 0 ? end.simulation : end.storing;
}

}  // namespace jitstager::apps
