// From options to a Launch. Whatever can be found wrong before a run starts is found here.
#pragma once

#include "apps/cli/options.hpp"
#include "formats/posix/process.hpp"
#include "stager/control/launch.hpp"
#include "stager/cook/kernel_cache.hpp"

namespace jitstager::apps {

/// Throws UsageError.
stager::Launch launch_for(const Options& options);
/// The kernel strategy that the taps start with.
wire::Strategy strategy_for(const LaunchOptions& options);

/// Compiles the operators with guessed columns, and prints their warnings. Throws UsageError.
void prove_operators(const stager::Launch& launch, stager::KernelCache& kernels);

/// A Launch in an in-memory file, which other processes of this host can open by `path` while this
/// object lives.
struct LaunchFile {
  explicit LaunchFile(const stager::Launch& launch);

  /// Waits for the MPI job that was given this file to end, or until `is_over`. The job's watchdogs
  /// end it if it makes no progress, and touch this file to show that they run. If they stop doing
  /// so for `patience` seconds, the job is frozen as a whole, and is killed.
  void wait_for(
      posix::Child& job, double patience,
      const std::function<bool()>& is_over = [] { return false; }) const;

  posix::File file;
  std::string path;
};

}  // namespace jitstager::apps
