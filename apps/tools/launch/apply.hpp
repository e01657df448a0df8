// What the launchers share with `apply`.
#pragma once

#include "apps/cli/options.hpp"

namespace jitstager::apps {

/// For --placement post: has `launcher` store raw steps in OUT/raw, and then applies the operator.
int launch_and_apply(const Options& options, int (*launcher)(const Options&));

}  // namespace jitstager::apps
