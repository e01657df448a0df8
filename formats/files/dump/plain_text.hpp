// Finds lines and words 64 characters at a time, and reads short numbers 16 at a time. These are
// only shortcuts: what they decline is left to the general code, and without AVX2 they decline all.
#pragma once

#include <array>
#include <bit>
#include <cstdint>
#include <span>
#include <string_view>

#ifdef __x86_64__
#include <emmintrin.h>
#endif

#include "formats/posix/cpu.hpp"

namespace jitstager::files {

constexpr bool is_separator(char c) { return c == ' ' || c == '\t' || c == '\r' || c == ','; }

struct Lines {
  size_t bytes = 0;
  uint64_t count = 0;
};

struct CharacterRange {
  char first;
  char last;
};

/// Some of the whole lines at the start of `text`: at most `most`, and only such as begin with a
/// character of that range.
Lines leading_lines(std::string_view text, CharacterRange starts, uint64_t most);

/// Writes the offset of each line feed in `text`, and of each word's last character, in order, and
/// returns how many there are. It may leave out the last 64 characters. `text` must have under
/// 64 KiB, and `into` must have room for 12 more offsets than `text` has characters.
size_t find_word_ends(std::string_view text, std::span<uint16_t> into);

/// How many characters before a word's last one read_short_number() may look at.
constexpr size_t short_number_reach = 16;

/// A decimal number without its point. Both parts are exact as doubles, so that one division of
/// them rounds correctly.
struct ShortNumber {
  int64_t digits = 0;
  double divisor = 1;  ///< A power of ten, with the number's sign.
};

/// Reads the word that ends at `last`, if it is a decimal number without an exponent, and has at
/// most 15 characters after its minus sign. Otherwise it returns false.
template <bool may_have_point>
JITSTAGER_INLINE bool read_short_number([[maybe_unused]] const char* last,
                                        [[maybe_unused]] ShortNumber& number) {
#ifdef __x86_64__
  // NOLINTBEGIN(portability-simd-intrinsics)
  const auto load = [](const void* at) { return _mm_loadu_si128(static_cast<const __m128i*>(at)); };
  const auto mask_of_first = [&](int count) {
    static constexpr std::array<int64_t, 4> ones_then_zeros{-1, -1, 0, 0};
    return load(reinterpret_cast<const char*>(ones_then_zeros.data()) + 16 - count);
  };
  const char* window = last - 15;
  __m128i characters = load(window);
  const unsigned digits = _mm_movemask_epi8(
      _mm_cmplt_epi8(_mm_add_epi8(characters, _mm_set1_epi8(128 - '0')), _mm_set1_epi8(-128 + 10)));
  unsigned points =
      may_have_point ? _mm_movemask_epi8(_mm_cmpeq_epi8(characters, _mm_set1_epi8('.'))) : 0;
  const int start = 32 - std::countl_zero((digits | points | 1U) ^ 0xfffeU);
  points &= ~0U << start;
  const bool negative = window[start - 1] == '-';
  const auto before = static_cast<uint8_t>(window[start - (negative ? 2 : 1)]);
  static constexpr auto ends_words = [] {
    std::array<bool, 256> table{};
    for (char c = 0; c < 127; ++c) table[c] = is_separator(c) || c == '\n';
    return table;
  }();
  if (!ends_words[before] || digits >> start == 0 || (points & (points - 1)) != 0) return false;

  // The digits before the point move up by one, and take its place.
  const int has_point = points != 0 ? 1 : 0;
  const int fraction_start = std::countr_zero(points << 1) % 32;
  if constexpr (may_have_point) {
    const __m128i moved = mask_of_first(fraction_start);
    characters =
        _mm_or_si128(_mm_and_si128(moved, load(window - 1)), _mm_andnot_si128(moved, characters));
  }
  __m128i sums = _mm_andnot_si128(mask_of_first(start + has_point),
                                  _mm_and_si128(characters, _mm_set1_epi8(0x0f)));
  sums = _mm_srli_epi16(_mm_mullo_epi16(sums, _mm_set1_epi16(10 << 8 | 1)), 8);
  sums = _mm_madd_epi16(sums, _mm_set1_epi32(1 << 16 | 100));
  sums = _mm_madd_epi16(_mm_packs_epi32(sums, sums), _mm_set1_epi32(1 << 16 | 10'000));
  const int64_t halves = _mm_cvtsi128_si64(sums);
  // NOLINTEND(portability-simd-intrinsics)
  static constexpr std::array divisors{1.0, 1e15, 1e14, 1e13, 1e12, 1e11, 1e10, 1e9, 1e8,
                                       1e7, 1e6,  1e5,  1e4,  1e3,  1e2,  1e1,  1.0};
  number = {(halves & UINT32_MAX) * 100'000'000 + (halves >> 32),
            std::bit_cast<double>(std::bit_cast<uint64_t>(divisors[fraction_start]) |
                                  uint64_t{negative} << 63)};
  return true;
#else
  return false;
#endif
}

}  // namespace jitstager::files
