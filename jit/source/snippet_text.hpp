// The C that Clang is given for an operator, and the way back from places in it to what the user
// typed, so that messages show no generated text.
#pragma once

#include <string>
#include <vector>

#include "formats/wire/data/operator.hpp"
#include "jit/source/record_model.hpp"

namespace jitstager::jit {

class SnippetText {
 public:
  /// An expression becomes a FILTER in which each bare column name has gained "r.".
  SnippetText(const wire::Operator& op, const RecordModel& model);

  /// Adds a function of ours on a line of its own. Its mistakes and faults are reported at
  /// `origin`, an offset in c().
  void append(const std::string& function, size_t origin);

  const std::string& c() const { return c_; }
  bool is_expression() const { return op_.is_expression; }
  const std::vector<std::string>& fields() const { return op_.fields; }

  /// The offset in c() of a line and column, both counted from 1.
  size_t offset_of(unsigned line, unsigned column) const;

  /// "file:line:column: severity: message", with the user's line and a caret under it.
  std::string render(std::optional<size_t> offset, std::string_view severity,
                     std::string_view message) const;

 private:
  struct Insertion {
    size_t offset;  ///< In c().
    size_t size;
  };

  void insert(std::string_view text);

  wire::Operator op_;
  std::string c_;
  std::vector<Insertion> insertions_;
  std::map<size_t, size_t> origins_;  ///< Those of the appended functions, by their own offsets.
};

/// A layout with every column and attribute that the operator appears to use. Names that LAMMPS
/// does not have get an integer type, which C accepts wherever it accepts any number.
wire::Layout guess_layout(const wire::Operator& op);

}  // namespace jitstager::jit
