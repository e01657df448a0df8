// The standard operators, which `-f builtin:NAME` selects. Their sources are in apps/builtin.
#pragma once

#include "formats/wire/data/operator.hpp"

namespace jitstager::apps {

inline bool is_builtin(std::string_view file) { return file.starts_with("builtin:"); }

/// Gives `op` the source that its file names. Throws UsageError.
void load_builtin(wire::Operator& op);

}  // namespace jitstager::apps
