// Reads the numbers that fill most dumps: up to seven digits on each side of the point, and no
// exponent. It takes eight characters at a time, and has no branch that depends on their count.
#pragma once

#include <array>
#include <bit>
#include <cstdint>
#include <cstring>

namespace jitstager::files {

static_assert(std::endian::native == std::endian::little);

/// How far past a number's first character these functions may look.
constexpr size_t short_number_reach = 24;

struct Digits {
  uint64_t value;
  int count;  ///< At most 7. An eighth digit is left unread, so the caller sees no end of word.
};

inline Digits leading_digits(const char* at) {
  constexpr uint64_t each_byte = 0x0101010101010101;
  uint64_t word = 0;
  std::memcpy(&word, at, sizeof word);
  word ^= '0' * each_byte;
  const uint64_t is_no_digit =
      ((word + 0x76 * each_byte) | word | uint64_t{1} << 63) & 0x80 * each_byte;
  const int count = std::countr_zero(is_no_digit) / 8;
  word = word << 8 << (56 - 8 * count);
  word = (word * 10 + (word >> 8)) & 0x00ff00ff00ff00ff;
  word = (word * 100 + (word >> 16)) & 0x0000ffff0000ffff;
  return {(word * 10000 + (word >> 32)) & 0xffffffff, count};
}

/// The first blank or control character among the 16 at `at`, or else the 17th. Finding this apart
/// from the value lets the CPU work on several numbers at once.
inline const char* end_of_short_word(const char* at) {
  constexpr uint64_t each_byte = 0x0101010101010101;
  std::array<uint64_t, 2> words{};
  std::memcpy(words.data(), at, sizeof words);
  const auto first_blank = [](uint64_t word) {
    return std::countr_zero((word - '!' * each_byte) & ~word & 0x80 * each_byte) / 8;
  };
  const int in_first = first_blank(words[0]);
  return at + in_first + (first_blank(words[1]) & -(in_first / 8));
}

/// Returns where it stopped, which is `at` if there are no digits. The value is that of the whole
/// word only if the word ends there.
template <class Number>
[[gnu::always_inline]] inline const char* scan_short_number(const char* at, Number& value) {
  const bool negative = *at == '-';
  const char* next = at + (negative ? 1 : 0);
  const Digits whole = leading_digits(next);
  if (whole.count == 0) return at;
  next += whole.count;
  if constexpr (std::is_integral_v<Number>) {
    value = static_cast<Number>(whole.value) * (negative ? -1 : 1);
    return next;
  } else {
    // Both integers are exact as doubles, so the one division rounds correctly.
    static constexpr std::array<int64_t, 8> powers = {1,     10,     100,     1000,
                                                      10000, 100000, 1000000, 10000000};
    next += *next == '.' ? 1 : 0;
    const Digits fraction = next[-1] == '.' ? leading_digits(next) : Digits{0, 0};
    const auto digits = static_cast<int64_t>(whole.value * powers[fraction.count] + fraction.value);
    const double size = static_cast<double>(digits) / static_cast<double>(powers[fraction.count]);
    value = std::bit_cast<double>(std::bit_cast<uint64_t>(size) | uint64_t{negative} << 63);
    return next + fraction.count;
  }
}

}  // namespace jitstager::files
