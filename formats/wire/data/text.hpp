// Small operations on text, such as reading lists and numbers as users type them in options.
#pragma once

#include <algorithm>
#include <charconv>
#include <optional>
#include <string>
#include <vector>

namespace jitstager {

inline std::string trimmed(std::string_view text) {
  text.remove_prefix(std::min(text.find_first_not_of(" \t"), text.size()));
  return std::string(text.substr(0, text.find_last_not_of(" \t") + 1));
}

/// Whether `word` stands in the text with no letter, digit or _ beside it.
inline bool mentions(std::string_view text, std::string_view word) {
  const auto is_in_word = [text](size_t at) {
    return at < text.size() &&
           (std::isalnum(static_cast<unsigned char>(text[at])) != 0 || text[at] == '_');
  };
  for (size_t at = text.find(word); at != std::string_view::npos; at = text.find(word, at + 1)) {
    if (!is_in_word(at - 1) && !is_in_word(at + word.size())) return true;
  }
  return false;
}

/// "1 step" or "2 steps".
inline std::string counted(uint64_t count, const std::string& noun) {
  return std::to_string(count) + " " + noun + (count == 1 ? "" : "s");
}

/// "1 step is" or "2 steps are".
inline std::string counted_as_subject(uint64_t count, const std::string& noun) {
  return counted(count, noun) + (count == 1 ? " is" : " are");
}

/// For collecting the first of several reasons: sets `text` only if it is still empty.
inline void keep_first(std::string& text, const std::string& later) {
  if (text.empty()) text = later;
}

/// The parts, trimmed of blanks.
inline std::vector<std::string> split(std::string_view text, char separator) {
  std::vector<std::string> parts;
  for (size_t start = 0; start <= text.size();) {
    const size_t end = std::min(text.find(separator, start), text.size());
    parts.push_back(trimmed(text.substr(start, end - start)));
    start = end + 1;
  }
  return parts;
}

/// Returns nullopt unless the whole text is a number of that type.
template <class Number>
std::optional<Number> to_number(std::string_view text) {
  if (text.starts_with('+')) text.remove_prefix(1);
  Number number{};
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), number);
  return end == text.data() + text.size() && error == std::errc{} ? std::optional(number)
                                                                  : std::nullopt;
}

/// Bytes as text that JSON can hold, and back.
inline std::string to_hex(std::string_view bytes) {
  std::string text;
  for (const unsigned char byte : bytes)
    text += {"0123456789abcdef"[byte / 16], "0123456789abcdef"[byte % 16]};
  return text;
}
inline std::string from_hex(std::string_view text) {
  std::string bytes(text.size() / 2, '\0');
  for (size_t b = 0; b < bytes.size(); ++b)
    std::from_chars(&text[2 * b], text.data() + 2 * b + 2,
                    reinterpret_cast<unsigned char&>(bytes[b]), 16);
  return bytes;
}

}  // namespace jitstager
