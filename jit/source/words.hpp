// Finds the identifiers in C text, passing over comments, literals and numbers.
#pragma once

#include <string_view>
#include <vector>

namespace jitstager::jit {

struct Word {
  std::string_view text;
  size_t offset = 0;
  char previous = 0;  ///< The nearest characters that are not blank, with "->" given as '.'.
  char next = 0;

  bool is_member() const { return previous == '.'; }
};

std::vector<Word> find_words(std::string_view c);

}  // namespace jitstager::jit
