// `recover`.
#include "stager/run/recover.hpp"

#include <fmt/format.h>

#include "apps/cli/printing.hpp"
#include "apps/tools/tools.hpp"
#include "formats/posix/console.hpp"
#include "formats/posix/error.hpp"
#include "formats/wire/data/text.hpp"

namespace jitstager::apps {

int recover_run(const Options& options) {
  const wire::RunDirectory run(options.out);
  if (!files::is_journal(run.journal()) && wire::spill_files(run.spill("")).empty()) {
    throw UsageError("there is no run at " + options.out);
  }
  std::vector<Path> more;
  if (!options.tap.spill_directory.empty()) {
    if (!std::filesystem::is_directory(options.tap.spill_directory))
      throw UsageError(options.tap.spill_directory + " is not a directory");
    more = {options.tap.spill_directory, run.own_spill_directory(options.tap.spill_directory)};
  }
  stager::KernelCache kernels;
  stager::RunState run_state(run.root());
  run_state.sweep_parts();
  const stager::Recovery result = stager::recover(run_state, kernels, {more});
  print(fmt::format("stored {}; {} are incomplete and {} unusable\n",
                    counted(result.stored, "step"), result.incomplete, result.unusable));
  if (result.waiting > 0)
    warn(fmt::format("{} left for later, as the simulation's taps are still running",
                     counted_as_subject(result.waiting, "step")));
  return result.unusable > 0 ? 1 : 0;
}

}  // namespace jitstager::apps
