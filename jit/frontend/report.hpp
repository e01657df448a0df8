// Collects what is wrong with a snippet, as text for the user.
#pragma once

#include <optional>
#include <string>

#include "jit/source/snippet_text.hpp"

namespace jitstager::jit {

class Report {
 public:
  explicit Report(const SnippetText& snippet) : snippet_(snippet) {}

  const SnippetText& snippet() const { return snippet_; }

  /// `offset` is in the snippet's C.
  void error(std::optional<size_t> offset, std::string_view message) {
    if (errors_++ < max_shown) add(offset, "error", message);
  }
  /// An error that other input might not have: the snippet needs something that this lacks.
  void missing(std::optional<size_t> offset, std::string_view message) {
    lacks_input_ = true;
    error(offset, message);
  }
  void remark(std::optional<size_t> offset, std::string_view severity, std::string_view message) {
    if (remarks_++ < max_shown && errors_ <= max_shown) add(offset, severity, message);
  }

  bool failed() const { return errors_ > 0; }
  bool lacks_input() const { return lacks_input_; }
  const std::string& text() const { return text_; }

 private:
  static constexpr int max_shown = 10;

  void add(std::optional<size_t> offset, std::string_view severity, std::string_view message) {
    const std::string entry = snippet_.render(offset, severity, message);
    if (text_.find(entry) == std::string::npos) text_ += entry;
  }

  const SnippetText& snippet_;
  std::string text_;
  int errors_ = 0;
  int remarks_ = 0;
  bool lacks_input_ = false;
};

}  // namespace jitstager::jit
