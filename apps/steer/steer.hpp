// The commands that talk to a live run. Each returns the exit status.
#pragma once

#include "apps/cli/options.hpp"
#include "stager/control/commands.hpp"

namespace jitstager::apps {

/// The change that the options of `swap`, `set` or `try` describe.
stager::Change change_for(const Options& options);
/// A line for each stream, which says where its new operator begins.
std::string describe(const stager::ChangeResult& result);

int swap(const Options& options);
int set(const Options& options);
int trigger(const Options& options);
int stop(const Options& options);
int status(const Options& options);
int top(const Options& options);

}  // namespace jitstager::apps
