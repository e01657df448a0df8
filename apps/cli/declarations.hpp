// Each option is declared once, which gives its flag, its configuration key, its help and its
// completion.
#pragma once

#include <CLI/CLI.hpp>

#include "apps/cli/options.hpp"

namespace jitstager::apps {

/// Adds the subcommands, which parse into `options`.
void declare_commands(CLI::App& app, Options& options);

}  // namespace jitstager::apps
