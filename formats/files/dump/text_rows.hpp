// Parses the lines of a text dump: words, numbers and whole rows. No locale is consulted.
#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "formats/wire/data/table.hpp"

namespace jitstager::files {

/// Words end at blanks, and at the commas that `dump_modify format` can put between values.
/// A word that starts with '#' ends the line.
std::vector<std::string_view> split_words(std::string_view line);
bool has_words(std::string_view line);

std::optional<double> parse_real(std::string_view word);
std::optional<int64_t> parse_integer(std::string_view word);
/// Extended XYZ's T and F in their usual spellings, or 1 and 0.
std::optional<bool> parse_logical(std::string_view word);

/// `text` shortened and made safe to print.
std::string excerpt(std::string_view text);

struct BadRow {
  uint64_t line;  ///< Counted from 0 in the text that was given.
  std::string cause;
  /// The row has too many fields, which a truncated file cannot explain.
  bool has_surplus = false;
};

/// Parses every line of `text` that has words into the rows of `table` from `first_row` on. A
/// column that is null is only checked. If `starts` is given, `starts[row]` is set to each row's
/// line.
std::optional<BadRow> parse_rows(std::string_view text, const wire::Table& table,
                                 uint64_t first_row, const char** starts = nullptr);
/// The same for rows that parse_rows() has accepted, whose null columns need not be checked again.
void parse_checked_rows(std::string_view text, const wire::Table& table);

}  // namespace jitstager::files
