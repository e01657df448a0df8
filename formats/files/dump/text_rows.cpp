#include "formats/files/dump/text_rows.hpp"

#include <fast_float/fast_float.h>
#include <fmt/format.h>

#include <algorithm>
#include <charconv>
#include <cmath>
#include <utility>

#include "formats/files/dump/plain_text.hpp"
#include "formats/files/dump/word_forms.hpp"
#include "formats/posix/cpu.hpp"
#include "formats/posix/error.hpp"

namespace jitstager::files {
namespace {

const char* skip_separators(const char* at, const char* end) {
  while (at < end && is_separator(*at)) ++at;
  return at;
}

const char* end_of_word(const char* at, const char* end) {
  return std::find_if(at, end, is_separator);
}

/// Reads the usual forms of a number. Returns where the word ends, or null if it has another form.
template <class Number>
const char* scan(const char* at, const char* end, Number& value) {
  const auto result = [&] {
    if constexpr (std::is_integral_v<Number>) {
      return std::from_chars(at, end, value);
    } else {
      // Beyond the type's range the value is infinity or zero, which newer releases call an error.
      auto real = fast_float::from_chars(at, end, value);
      if (real.ec == std::errc::result_out_of_range) real.ec = {};
      return real;
    }
  }();
  const bool whole = result.ec == std::errc{} && (result.ptr == end || is_separator(*result.ptr));
  return whole ? result.ptr : nullptr;
}

/// Also reads what other printf formats give: a plus sign, %a, and an integer written by %g.
template <class Number>
std::optional<Number> parse_any(std::string_view word) {
  if (word.starts_with('+')) word.remove_prefix(1);
  const char* end = word.data() + word.size();
  if (Number value{}; scan(std::to_address(word.begin()), end, value) != nullptr) return value;
  if constexpr (std::is_same_v<Number, uint8_t>) {
    if (const std::optional<bool> logical = parse_logical(word)) return *logical ? 1 : 0;
  }
  if constexpr (std::is_integral_v<Number>) {
    const std::optional<double> real = parse_any<double>(word);
    if (real && *real == std::trunc(*real) && std::abs(*real) < 0x1p53 &&
        std::in_range<Number>(static_cast<int64_t>(*real))) {
      return static_cast<Number>(*real);
    }
  } else if (const size_t sign = word.starts_with('-') ? 1 : 0;
             word.substr(sign, 2) == "0x" || word.substr(sign, 2) == "0X") {
    Number value{};
    const auto result = std::from_chars(word.data() + sign + 2, end, value, std::chars_format::hex);
    if (result.ec == std::errc{} && result.ptr == end) return sign != 0 ? -value : value;
  }
  return std::nullopt;
}

/// Stores the word at `at` unless `into` is null. Returns where it ends, or null if the column
/// cannot hold it.
template <class Value>
const char* parse_value(const char* at, const char* end, char* into) {
  Value value{};
  const char* stop = nullptr;
  if constexpr (std::is_same_v<Value, wire::Text>) {
    stop = end_of_word(at, end);
    if (stop - at > std::ssize(value.bytes)) return nullptr;
    std::copy(at, stop, value.bytes.begin());
  } else {
    stop = scan(at, end, value);
    if (stop == nullptr) {
      stop = end_of_word(at, end);
      const std::optional<Value> unusual = parse_any<Value>({at, stop});
      if (!unusual) return nullptr;
      value = *unusual;
    }
  }
  if (into != nullptr) std::memcpy(into, &value, sizeof value);
  return stop;
}

/// One column's words in a batch of rows.
struct ColumnWords {
  const char* text;
  const uint16_t* ends;  ///< As find_word_ends() gives them, starting with the column's first.
  size_t ends_per_row;
  uint64_t rows;

  const char* last_character(uint64_t row) const { return text + ends[row * ends_per_row]; }

  /// Stores a row's value by the general code. Returns false if the word does not fit.
  template <class Value>
  bool parse(uint64_t row, char* into) const {
    const char* last = last_character(row);
    if (*last == '\n') return false;
    const char* first = skip_separators(text + *(ends + row * ends_per_row - 1) + 1, last);
    return *first != '#' && parse_value<Value>(first, last + 1, into) != nullptr;
  }
};

JITSTAGER_INLINE bool parse_doubles(const ColumnWords words, double* into) {
  // The divisions have a loop of their own, where they need not wait for the digits.
  std::array<double, batch_bytes / 2> divisors;  // NOLINT(*-member-init): clearing it is slow
  for (uint64_t row = 0; row < words.rows; ++row) {
    ShortNumber number;
    if (read_short_number<true>(words.last_character(row), number)) {
      into[row] = static_cast<double>(number.digits);
    } else if (!words.parse<double>(row, reinterpret_cast<char*>(into + row))) {
      return false;
    }
    divisors[row] = number.divisor;
  }
  for (uint64_t row = 0; row < words.rows; ++row) into[row] /= divisors[row];
  return true;
}

template <class Integer>
JITSTAGER_INLINE bool parse_integers_of(const ColumnWords words, Integer* into) {
  for (uint64_t row = 0; row < words.rows; ++row) {
    ShortNumber number;
    const bool is_short = read_short_number<false>(words.last_character(row), number);
    const int64_t value = number.divisor < 0 ? -number.digits : number.digits;
    into[row] = static_cast<Integer>(value);
    if (!(is_short && std::in_range<Integer>(value)) &&
        !words.parse<Integer>(row, reinterpret_cast<char*>(into + row)))
      return false;
  }
  return true;
}

/// Returns false if a word does not fit.
JITSTAGER_INLINE bool parse_column(const ColumnWords words, wire::Type type, char* into) {
  if (type == wire::Type::f64) return parse_doubles(words, reinterpret_cast<double*>(into));
  if (type == wire::Type::i64) return parse_integers_of(words, reinterpret_cast<int64_t*>(into));
  if (type == wire::Type::i32) return parse_integers_of(words, reinterpret_cast<int32_t*>(into));
  bool fits = true;
  visit_type(type, [&]<class Value>(Value) {
    for (uint64_t row = 0; row < words.rows && fits; ++row)
      fits = words.parse<Value>(row, into + row * sizeof(Value));
  });
  return fits;
}

/// Returns false if a word does not fit. Most words need not be parsed to tell.
bool check_column(const ColumnWords words, wire::Type type, const WordForms& forms) {
  return visit_type(type, [&]<class Value>(Value) {
    for (uint64_t row = 0; row < words.rows; ++row) {
      const uint16_t* last = &words.ends[row * words.ends_per_row];
      bool is_sure = false;
      if constexpr (std::is_floating_point_v<Value>) {
        is_sure = forms.is_decimal(*last);
      } else if constexpr (std::is_signed_v<Value>) {
        // The word starts after the one before it has ended, and so cannot be longer than this.
        is_sure = forms.is_whole(*last) && *last - last[-1] <= std::numeric_limits<Value>::digits10;
      }
      if (!is_sure && !words.parse<Value>(row, nullptr)) return false;
    }
    return true;
  });
}

/// Where rows go.
struct RowTarget {
  const wire::Table& table;
  const char** starts;  ///< It may be null.
  bool checks_null_columns;
};

/// Parses a few kilobytes of rows, column by column, unless some line among them is not a good row.
/// `text` must begin with the line feed before them, and short_number_reach characters must precede
/// it. The result's size does not count that line feed.
Lines parse_plain_rows(std::string_view text, const RowTarget& target, uint64_t first_row) {
  const wire::Table& table = target.table;
  std::array<uint16_t, batch_bytes + 12> ends;  // NOLINT(*-member-init): clearing it is slow
  const size_t count = find_word_ends(text.substr(0, batch_bytes), ends);
  const size_t per_row = table.schema.size() + 1;
  const uint64_t most =
      std::min((std::max<size_t>(count, 1) - 1) / per_row, table.rows - first_row);
  uint64_t rows = 0;
  while (rows < most && text[ends[(rows + 1) * per_row]] == '\n') ++rows;
  if (rows == 0 || table.schema.empty()) return {};
  // A comment may have as many words as a row, and only a look at each word would tell.
  if (!target.checks_null_columns &&
      text.substr(0, ends[rows * per_row]).find('#') != std::string_view::npos)
    return {};
  std::optional<WordForms> forms;
  bool are_all_decimal = false;
  for (size_t c = 0; c < table.schema.size(); ++c) {
    const wire::Type type = table.schema[c].type;
    const ColumnWords words{std::to_address(text.begin()), &ends[c + 1], per_row, rows};
    if (table.columns[c] != nullptr) {
      char* into = table.columns[c] + first_row * width(type);
      if (!posix::with_newest_instructions([&] { return parse_column(words, type, into); }))
        return {};
    } else if (target.checks_null_columns) {
      if (!forms) {
        forms.emplace(text.substr(0, batch_bytes));
        are_all_decimal = forms->count_decimals(ends[rows * per_row]) == rows * table.schema.size();
      }
      if (!(are_all_decimal && is_float(type)) && !check_column(words, type, *forms)) return {};
    }
  }
  for (uint64_t row = 0; row < rows && target.starts != nullptr; ++row)
    target.starts[first_row + row] = &text[ends[row * per_row] + 1];
  return {ends[rows * per_row], rows};
}

std::string explain(std::string_view line, const wire::Schema& schema, size_t column) {
  const std::vector<std::string_view> words = split_words(line);
  if (words.size() != schema.size()) {
    const bool has_commas =
        words.size() > schema.size() && line.find(',') != std::string_view::npos;
    return fmt::format("{} fields expected, {} found{}", schema.size(), words.size(),
                       has_commas ? "; a decimal comma must be a point" : "");
  }
  const wire::Column& wanted = schema[column];
  if (wanted.type == wire::Type::text) {
    return fmt::format("{} in column {} is longer than the limit of {} bytes",
                       excerpt(words[column]), wanted.name, sizeof(wire::Text));
  }
  return fmt::format("{} is not {} ({}), as column {} must be", excerpt(words[column]),
                     is_float(wanted.type) ? "a number" : "an integer in range",
                     type_name(wanted.type), wanted.name);
}

std::optional<BadRow> parse_row(std::string_view line, uint64_t number, const wire::Table& table,
                                uint64_t row) {
  if (row == table.rows) return BadRow{number, "the file has changed while it was being read"};
  const char* at = std::to_address(line.begin());
  const char* end = at + line.size();
  for (size_t c = 0; c < table.schema.size(); ++c) {
    at = skip_separators(at, end);
    visit_type(table.schema[c].type, [&]<class Value>(Value) {
      char* into = table.columns[c] != nullptr ? table.columns[c] + row * sizeof(Value) : nullptr;
      at = at == end || *at == '#' ? nullptr : parse_value<Value>(at, end, into);
    });
    if (at == nullptr) return BadRow{number, explain(line, table.schema, c)};
  }
  if (has_words({at, end})) return BadRow{number, explain(line, table.schema, 0), true};
  return std::nullopt;
}

std::optional<BadRow> parse_lines(std::string_view text, const RowTarget& target,
                                  uint64_t first_row) {
  // After the shortcut has failed, it is not tried again for a batch.
  size_t next_try = short_number_reach + 1;
  uint64_t number = 0;
  for (size_t at = 0; at < text.size();) {
    if (at >= next_try) {
      const Lines plain = parse_plain_rows(text.substr(at - 1), target, first_row);
      at += plain.bytes;
      number += plain.count;
      first_row += plain.count;
      if (plain.count == 0) next_try = at + batch_bytes;
      continue;
    }
    const std::string_view line = text.substr(at, text.find('\n', at) - at);
    if (has_words(line)) {
      if (std::optional<BadRow> bad = parse_row(line, number, target.table, first_row)) return bad;
      if (target.starts != nullptr) target.starts[first_row] = &text[at];
      ++first_row;
    }
    at += line.size() + 1;
    ++number;
  }
  return std::nullopt;
}

}  // namespace

bool has_words(std::string_view line) {
  const char* end = line.data() + line.size();
  const char* first = skip_separators(std::to_address(line.begin()), end);
  return first != end && *first != '#';
}

std::vector<std::string_view> split_words(std::string_view line) {
  std::vector<std::string_view> words;
  const char* end = line.data() + line.size();
  for (const char* at = std::to_address(line.begin()); has_words({at, end});) {
    const char* first = skip_separators(at, end);
    at = end_of_word(first, end);
    words.emplace_back(first, at);
  }
  return words;
}

std::optional<double> parse_real(std::string_view word) { return parse_any<double>(word); }
std::optional<int64_t> parse_integer(std::string_view word) { return parse_any<int64_t>(word); }

std::optional<bool> parse_logical(std::string_view word) {
  if (word == "T" || word == "True" || word == "true" || word == "TRUE" || word == "1") return true;
  if (word == "F" || word == "False" || word == "false" || word == "FALSE" || word == "0")
    return false;
  return std::nullopt;
}

std::string excerpt(std::string_view text) {
  std::string shown = "'";
  for (const unsigned char c : text.substr(0, 60)) {
    if (c == '\r') continue;
    shown +=
        c >= ' ' && c < 0x7f ? std::string(1, static_cast<char>(c)) : fmt::format("\\x{:02x}", c);
  }
  return shown + (text.size() > 60 ? "...'" : "'");
}

std::optional<BadRow> parse_rows(std::string_view text, const wire::Table& table,
                                 uint64_t first_row, const char** starts) {
  return parse_lines(text, {table, starts, true}, first_row);
}

void parse_checked_rows(std::string_view text, const wire::Table& table) {
  if (const std::optional<BadRow> bad = parse_lines(text, {table, nullptr, false}, 0))
    throw Error("internal error: a row that was checked is bad: " + bad->cause);
}

}  // namespace jitstager::files
