#include "formats/files/dump/text_rows.hpp"

#include <fast_float/fast_float.h>
#include <fmt/format.h>

#include <algorithm>
#include <charconv>
#include <cmath>
#include <utility>

#include "formats/files/dump/short_number.hpp"

namespace jitstager::files {
namespace {

bool is_separator(char c) { return c == ' ' || c == '\t' || c == '\r' || c == ','; }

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

/// Stores the word at `at`, and returns where it ends; null if the column cannot hold it.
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
  std::memcpy(into, &value, sizeof value);
  return stop;
}

template <class Number>
const char* parse_short(const char* at, char* into) {
  Number value{};
  const char* stop = scan_short_number(at, value);
  std::memcpy(into, &value, sizeof value);
  return stop;
}

/// Where a column's next value goes.
struct Cursor {
  wire::Type type;
  const char* (*parse)(const char*, const char*, char*);
  char* next;
  size_t width;
  /// How many more failures in a row are allowed before the fast parser is no longer tried. That
  /// happens in a column of long numbers, such as those written with all 17 digits.
  int short_tries = 16;

  /// Stores the word from `at` to `stop` if it is a short number.
  bool take_short(const char* at, const char* stop) {
    const char* reached = at;
    if (type == wire::Type::f64) reached = parse_short<double>(at, next);
    if (type == wire::Type::i64) reached = parse_short<int64_t>(at, next);
    if (type == wire::Type::i32) reached = parse_short<int32_t>(at, next);
    // The subtraction keeps the compiler from using `reached` where the caller has `stop`.
    const bool whole = reached != at && static_cast<uint8_t>(reached - stop) == 0;
    short_tries = whole ? 16 : short_tries - 1;
    return whole;
  }
};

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
                                 uint64_t first_row) {
  std::vector<Cursor> cursors;
  for (size_t c = 0; c < table.schema.size(); ++c) {
    visit_type(table.schema[c].type, [&]<class Value>(Value) {
      cursors.push_back({table.schema[c].type, parse_value<Value>,
                         table.columns[c] + first_row * sizeof(Value), sizeof(Value)});
    });
  }
  for (uint64_t number = 0; !text.empty(); ++number) {
    const std::string_view line = text.substr(0, text.find('\n'));
    text.remove_prefix(std::min(line.size() + 1, text.size()));
    if (!has_words(line)) continue;
    if (first_row++ == table.rows)
      return BadRow{number, "the file has changed while it was being read"};
    const char* at = std::to_address(line.begin());
    const char* end = at + line.size();
    const bool can_look_ahead = text.size() >= short_number_reach;
    for (Cursor& cursor : cursors) {
      if (can_look_ahead && cursor.short_tries > 0) {
        const char* stop = end_of_short_word(at);
        if ((*stop == ' ' || stop == end) && cursor.take_short(at, stop)) {
          at = std::min(stop + 1, end);
          cursor.next += cursor.width;
          continue;
        }
      }
      at = skip_separators(at, end);
      at = at == end || *at == '#' ? nullptr : cursor.parse(at, end, cursor.next);
      if (at == nullptr)
        return BadRow{number, explain(line, table.schema, &cursor - cursors.data())};
      at = std::min(at + 1, end);
      cursor.next += cursor.width;
    }
    if (has_words({at, end})) return BadRow{number, explain(line, table.schema, 0), true};
  }
  return std::nullopt;
}

}  // namespace jitstager::files
