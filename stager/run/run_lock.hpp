// Who may use a run's directory. All of these throw UsageError to refuse, and change nothing.
#pragma once

#include "formats/wire/run/run_directory.hpp"
#include "stager/control/launch.hpp"

namespace jitstager::stager {

/// Refuses a launch that cannot write there, or would harm what is there.
void check_directory(const Launch& launch);

/// Refuses a file that only has a step's name.
void require_own_steps(const wire::RunDirectory& run);

/// Waits for what is left of a killed job to end. Every Storer holds a shared lock on the journal.
void wait_for_writers(const Path& out);

}  // namespace jitstager::stager
