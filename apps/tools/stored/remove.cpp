// `rm`.
#include <fmt/format.h>
#include <unistd.h>

#include "apps/cli/printing.hpp"
#include "apps/tools/stored/stored_run.hpp"
#include "apps/tools/tools.hpp"
#include "formats/posix/error.hpp"
#include "formats/wire/data/text.hpp"
#include "stager/control/commands.hpp"
#include "stager/run/maintenance.hpp"

namespace jitstager::apps {

int remove(const Options& options) {
  const bool chooses =
      !options.input.steps.empty() || !options.input.timesteps.empty() || !options.stream.empty();
  if (chooses == options.all)
    throw UsageError("give --steps, --timesteps or --stream; or --all for the whole run");
  // A file that is neither in the journal nor readable as ours is left alone.
  const StoredRun run(options.input, options.stream, StoredRun::Scope::everything);
  if (!files::is_journal(run.directory.journal()))
    throw UsageError("there is no run at " + options.input.paths[0]);
  stager::MaintenanceJob maintenance{stager::MaintenanceJob::Kind::remove};
  for (const files::StepSummary& step : run.steps) {
    if (!options.all || !step.pack_offset) maintenance.steps[step.stream].push_back(step.step);
  }

  Json removed;
  std::unique_ptr<stager::RunState> run_state;
  if (!options.all && files::Journal::is_owned(run.directory.journal())) {
    removed = stager::send_command(options.input.paths[0], maintenance);
  } else {
    run_state = std::make_unique<stager::RunState>(run.directory.root());
    run_state->sweep_parts();
    stager::Communicator alone;
    removed = run_maintenance(alone, maintenance, run_state->launch(), run_state.get());
  }
  if (options.all) {
    run_state->erase_the_rest();
    run_state.reset();
    std::filesystem::remove(run.directory.journal());
    ::rmdir(run.directory.root().c_str());
  }
  const size_t count = options.all ? run.steps.size() : removed.size();
  print(options.json ? to_text({{"removed", count}}) + "\n"
                     : fmt::format("removed {}\n", counted(count, "step")));
  return 0;
}

}  // namespace jitstager::apps
