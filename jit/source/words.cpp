#include "jit/source/words.hpp"

#include <clang/Basic/LangOptions.h>
#include <clang/Lex/Lexer.h>

#include <string>

namespace jitstager::jit {

std::vector<Word> find_words(std::string_view c) {
  const std::string text(c);  // The lexer needs a terminator.
  clang::LangOptions language;
  language.LineComment = language.C23 = true;
  clang::Lexer lexer({}, language, text.data(), text.data(), text.data() + text.size());
  std::vector<Word> words;
  char previous = 0;
  bool after_word = false;
  clang::Token token;
  for (lexer.LexFromRawLexer(token); !token.is(clang::tok::eof); lexer.LexFromRawLexer(token)) {
    const size_t offset = lexer.getCurrentBufferOffset() - token.getLength();
    char mark = token.is(clang::tok::arrow) ? '.' : text[offset];
    if (token.is(clang::tok::numeric_constant)) mark = '0';
    if (after_word) words.back().next = mark;
    after_word = token.is(clang::tok::raw_identifier);
    if (after_word) words.push_back({c.substr(offset, token.getLength()), offset, previous});
    previous = mark;
  }
  return words;
}

}  // namespace jitstager::jit
