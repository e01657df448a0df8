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
    last_ = &errors_;
    errors_.add(snippet_.render(offset, "error", message));
  }
  /// Reports that the snippet needs a column or attribute that this input lacks. Other input might
  /// have it, so the outcome is a mismatch and not a refusal.
  void missing(std::optional<size_t> offset, std::string_view message) {
    lacks_input_ = true;
    error(offset, message);
  }
  void warning(std::optional<size_t> offset, std::string_view message) {
    last_ = &warnings_;
    warnings_.add(snippet_.render(offset, "warning", message));
  }
  /// Adds to the last error or warning.
  void note(size_t offset, std::string_view message) {
    last_->add(snippet_.render(offset, "note", message));
  }

  bool failed() const { return errors_.count > 0; }
  int error_count() const { return errors_.count; }
  bool lacks_input() const { return lacks_input_; }
  /// Warnings are left out once there is an error, since they are often caused by it.
  const std::string& text() const { return (failed() ? errors_ : warnings_).text; }

 private:
  struct Messages {
    std::string text;
    int count = 0;

    void add(const std::string& message) {
      if (text.find(message) == std::string::npos && count++ < 10) text += message;
    }
  };

  const SnippetText& snippet_;
  Messages errors_;
  Messages warnings_;
  Messages* last_ = &warnings_;
  bool lacks_input_ = false;
};

}  // namespace jitstager::jit
