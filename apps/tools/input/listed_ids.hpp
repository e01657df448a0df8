// Reads the ids that --ids-from names.
#pragma once

#include "apps/cli/options.hpp"

namespace jitstager::apps {

/// Gives each operator that has --ids-from the ids themselves, so that the run does not depend on
/// the source from then on.
void load_listed_ids(Options& options);

}  // namespace jitstager::apps
