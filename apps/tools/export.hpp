// What `replay --to` shares with `export`.
#pragma once

#include "apps/cli/options.hpp"

namespace jitstager::apps {

/// Throws UsageError unless the options' format can be written where they say.
void check_export_target(const Options& options);

}  // namespace jitstager::apps
