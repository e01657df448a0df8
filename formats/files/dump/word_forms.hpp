// Checks that words are numbers without parsing them, 64 characters at a time. Like the shortcuts
// of plain_text.hpp, it may decline a good number, which is then left to the general code.
#pragma once

#include <array>
#include <cstdint>
#include <string_view>

namespace jitstager::files {

/// The most text that is examined at once.
constexpr size_t batch_bytes = 16 * 1024;

class WordForms {
 public:
  /// `text` has at most batch_bytes, and begins between words. Words in its last 64 characters
  /// may be declined, and on a CPU without AVX2 all are.
  explicit WordForms(std::string_view text);

  /// Whether the word that ends at `last` is digits, with perhaps a minus sign, a point and an
  /// exponent, and ends in a digit.
  bool is_decimal(size_t last) const { return has(decimal_, last + 1); }
  /// Whether it is decimal, and has no point and no exponent.
  bool is_whole(size_t last) const { return has(whole_, last + 1); }
  /// How many decimal words end before `end`.
  size_t count_decimals(size_t end) const;

 private:
  /// A bit for each character. That of the first one after a word says what the word is.
  using Bits = std::array<uint64_t, batch_bytes / 64>;

  static bool has(const Bits& bits, size_t at) { return (bits[at / 64] >> at % 64 & 1) != 0; }
  void examine(std::string_view text);

  Bits decimal_{};
  Bits whole_{};
};

}  // namespace jitstager::files
