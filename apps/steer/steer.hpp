// The commands that talk to a live run. Each returns the exit status.
#pragma once

#include "apps/cli/options.hpp"

namespace jitstager::apps {

int swap(const Options& options);
int set(const Options& options);
int trigger(const Options& options);
int stop(const Options& options);
int status(const Options& options);
int top(const Options& options);

}  // namespace jitstager::apps
