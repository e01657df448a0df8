// What `replay --to` shares with `export`.
#pragma once

#include "apps/cli/options.hpp"
#include "formats/posix/file.hpp"

namespace jitstager::apps {

/// Throws UsageError unless the options' format can be written where they say.
void check_export_target(const Options& options);

/// Throws UsageError if writing the file or run `out` would destroy one of the inputs.
void refuse_to_replace_input(const InputOptions& options, const Path& out);

}  // namespace jitstager::apps
