// The C that precedes a snippet.
#pragma once

#include <string>

#include "jit/source/record_model.hpp"

namespace jitstager::jit {

std::string write_prelude(const RecordModel& model, bool with_feature_words);

/// Whether the text uses any word defined in prelude_features.c.in. A snippet may instead use those
/// as names of its own, and is then compiled without that part of the prelude.
bool mentions_feature_words(std::string_view c);

/// The prelude's function that passes an index into an array member through, or raises a fault
/// if no column has that index.
std::string index_check_name(const std::string& member);

}  // namespace jitstager::jit
