// The C that precedes a snippet.
#pragma once

#include <string>

#include "jit/source/record_model.hpp"

namespace jitstager::jit {

/// How much of the prelude a snippet gets. Each part comes with those before it. A snippet may use
/// the words of the later parts as names of its own, and is then compiled without those parts.
enum class Vocabulary : uint8_t { basic, features, measures, selecting };

std::string write_prelude(const RecordModel& model, Vocabulary vocabulary);

/// The part of the prelude that has this word, or `basic` for any other name.
Vocabulary vocabulary_of(std::string_view word);
/// `basic`, and each other vocabulary of which the text has a word, the largest first.
std::vector<Vocabulary> vocabularies_for(std::string_view c);

/// The prelude's function that passes an index into an array member through, or raises a fault
/// if no column has that index.
std::string index_check_name(const std::string& member);

}  // namespace jitstager::jit
