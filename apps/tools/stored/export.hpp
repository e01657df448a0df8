// What `replay --to` shares with `export`.
#pragma once

#include <functional>

#include "apps/cli/options.hpp"
#include "formats/posix/file.hpp"

namespace jitstager::apps {

/// Throws UsageError unless the options' format can be written where they say.
void check_export_target(const Options& options);

/// Throws UsageError if writing the file or run `out` would destroy one of the inputs.
void refuse_to_replace_input(const InputOptions& options, const Path& out);

/// Has `write` fill the file that -o names, which appears only once it is whole, or else standard
/// output.
void write_exported_text(const std::string& out,
                         const std::function<void(const posix::File&)>& write);

/// For --series, --profile and --alerts.
void export_measures(const Options& options);

}  // namespace jitstager::apps
