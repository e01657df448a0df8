// The text of --help and --help-all, with commands and options grouped by task.
#pragma once

#include <CLI/CLI.hpp>

namespace jitstager::apps {

/// Must be called before any command is added, since commands inherit it.
void group_help_by_task(CLI::App& app);

}  // namespace jitstager::apps
