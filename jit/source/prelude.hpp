// The C that precedes a snippet.
#pragma once

#include <string>

#include "jit/source/record_model.hpp"

namespace jitstager::jit {

std::string write_prelude(const RecordModel& model, bool with_feature_words);

/// Whether the text has any of the words of prelude_features.c.in. A snippet may also use those for
/// its own names, and then does without them.
bool mentions_feature_words(std::string_view c);

/// The prelude's function that passes an index into an array member through, or raises a fault
/// if no column has that index.
std::string index_check_name(const std::string& member);

}  // namespace jitstager::jit
