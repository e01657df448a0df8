// From options to a Launch. Whatever can be found wrong before a run starts is found here.
#pragma once

#include "apps/cli/options.hpp"
#include "stager/control/launch.hpp"
#include "stager/pipeline/kernel_shelf.hpp"

namespace jitstager::apps {

/// Throws UsageError.
stager::Launch launch_for(const Options& options);
/// The one that the taps start with.
wire::Strategy strategy_for(const Options& options);

/// Compiles the operators with guessed columns, and prints their warnings. Throws UsageError.
void prove_operators(const stager::Launch& launch, stager::KernelShelf& kernels);

/// A file that other processes of this host can open by its path while the result lives.
struct LaunchFile {
  explicit LaunchFile(const stager::Launch& launch);

  posix::File file;
  std::string path;
};

}  // namespace jitstager::apps
