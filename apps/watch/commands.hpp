// `try` and `watch`. Each returns the exit status.
#pragma once

#include "apps/cli/options.hpp"

namespace jitstager::apps {

int try_on_run(const Options& options);
int watch_run(const Options& options);

}  // namespace jitstager::apps
