// `run` and `stage`.
#include <csignal>

#include "apps/tools/launch/live_run.hpp"
#include "apps/tools/tools.hpp"
#include "formats/posix/error.hpp"

namespace jitstager::apps {

int run_program(const Options& options) {
  if (options.after_dashes.empty()) throw UsageError("give the program to run after --");
  if (!posix::find_program(options.after_dashes[0]))
    throw UsageError("cannot find a program called " + options.after_dashes[0]);
  const stager::Launch launch = launch_for(options);
  stager::KernelCache kernels;
  prove_operators(launch, kernels);
  LiveRun run(launch, options.launch.stagers, kernels, MpiLauncher::named(options.launch.launcher));
  if (const int status = run.wait_until_ready(); status != 0) return status;
  const SimulationEnd end = supervise(run,
                                      {.arguments = options.after_dashes,
                                       .environment = environment_for_mpirun(),
                                       .signal_when_orphaned = SIGTERM},
                                      options.after_dashes[0]);
  return end.simulation == 0 ? end.storing : 1;
}

int stage(const Options& options) {
  const stager::Launch launch = launch_for(options);
  if (!launch.taps.has_stagers()) {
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
