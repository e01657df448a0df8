// A launcher's hold on a run: its stagers, or under the file and null transports its directory.
#pragma once

#include <memory>

#include "apps/tools/launch/launch_options.hpp"
#include "apps/tools/launch/mpi_job.hpp"
#include "stager/run/run_state.hpp"

namespace jitstager::apps {

class LiveRun {
 public:
  /// Starts the stagers, without waiting for them, and sets $JITSTAGER_OUT. `check` runs while
  /// they load. The run's directory is left alone until it has returned, and for good if it throws
  /// or the user interrupts it.
  LiveRun(stager::Launch launch, uint32_t stagers, stager::KernelCache& kernels,
          const MpiLauncher& launcher = MpiLauncher::named(),
          const std::function<void()>& check = {});

  /// 0 once taps can join, or else the exit status of stagers that have said why they cannot start.
  int wait_until_ready();

  /// Whether the stagers have ended without being told to.
  bool has_lost_stagers();

  /// Has the stagers store the steps that are whole, and waits for them to end.
  void stop_stagers();

  /// After the taps have gone: stores what they spilled, and returns the run's exit status.
  int finish();

 private:
  void write_fixed_schedules() const;
  /// Returns false if another process has the run, such as new stagers or `recover`.
  bool take_over_directory();

  stager::Launch launch_;
  wire::RunDirectory directory_;
  stager::KernelCache& kernels_;
  std::unique_ptr<stager::RunState> run_state_;
  std::string stale_key_;
  ScratchDirectory scratch_;
  std::optional<LaunchFile> launch_file_;
  std::unique_ptr<posix::Child> stagers_;
};

/// Two exit statuses. That of a simulation which was interrupted is 1.
struct SimulationEnd {
  int simulation = 0;
  int storing = 0;
};

/// Runs a simulation beside a run that is ready, and ends both. `wait_for_taps` is for taps that
/// outlive the simulation's own processes.
SimulationEnd supervise(
    LiveRun& run, const posix::Command& simulation, const std::string& name,
    const std::function<void()>& wait_for_taps = [] {});

}  // namespace jitstager::apps
