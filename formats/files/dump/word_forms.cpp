#include "formats/files/dump/word_forms.hpp"

#ifdef __x86_64__
#include <immintrin.h>
#endif

#include <bit>
#include <utility>

#include "formats/posix/cpu.hpp"

namespace jitstager::files {

#ifdef __x86_64__
namespace {

// NOLINTBEGIN(portability-simd-intrinsics)
/// Finds kinds of characters in a block of 64, as one bit for each.
class CharacterBlock {
 public:
  [[gnu::target("avx2")]] explicit CharacterBlock(const char* at)
      : low_(_mm256_loadu_si256(reinterpret_cast<const __m256i*>(at))),
        high_(_mm256_loadu_si256(reinterpret_cast<const __m256i*>(at + 32))) {}

  [[gnu::target("avx2")]] uint64_t find(char wanted) const {
    const __m256i all = _mm256_set1_epi8(wanted);
    return bits(_mm256_cmpeq_epi8(low_, all), _mm256_cmpeq_epi8(high_, all));
  }
  [[gnu::target("avx2")]] uint64_t digits() const {
    const __m256i shift = _mm256_set1_epi8(128 - '0');
    const __m256i end = _mm256_set1_epi8(-128 + 10);
    return bits(_mm256_cmpgt_epi8(end, _mm256_add_epi8(low_, shift)),
                _mm256_cmpgt_epi8(end, _mm256_add_epi8(high_, shift)));
  }
  /// Separators and line feeds. They differ in their low four bits, which look them up.
  [[gnu::target("avx2")]] uint64_t gaps() const {
    const __m256i table = _mm256_broadcastsi128_si256(
        _mm_setr_epi8(' ', 0, 0, 0, 0, 0, 0, 0, 0, '\t', '\n', 0, ',', '\r', 0, 0));
    return bits(_mm256_cmpeq_epi8(low_, _mm256_shuffle_epi8(table, low_)),
                _mm256_cmpeq_epi8(high_, _mm256_shuffle_epi8(table, high_)));
  }

 private:
  [[gnu::target("avx2")]] static uint64_t bits(__m256i low, __m256i high) {
    return static_cast<uint32_t>(_mm256_movemask_epi8(low)) |
           uint64_t{static_cast<uint32_t>(_mm256_movemask_epi8(high))} << 32;
  }

  __m256i low_;
  __m256i high_;
};
// NOLINTEND(portability-simd-intrinsics)

/// Given one block's characters after another, finds those that directly follow them.
struct Following {
  uint64_t last = 0;

  uint64_t operator()(uint64_t bits) { return bits << 1 | std::exchange(last, bits) >> 63; }
};

/// Likewise, finds the first character from each of `starts` on that is not in `run`. An addition's
/// carry travels exactly that far.
struct SkippingRun {
  uint64_t carry = 0;

  uint64_t operator()(uint64_t starts, uint64_t run) {
    const uint64_t part = starts + run;
    const uint64_t sum = part + carry;
    carry = part < starts || sum < part ? 1 : 0;
    return sum & ~run;
  }
};

}  // namespace

[[gnu::target("avx2,bmi"), gnu::flatten]] void WordForms::examine(std::string_view text) {
  Following after_gap{~uint64_t{0}};
  Following after_digit;
  Following after_point;
  Following after_e;
  SkippingRun past_fraction;
  SkippingRun past_exponent;
  SkippingRun past_word;
  for (size_t b = 0; 64 * b + 64 <= text.size(); ++b) {
    const CharacterBlock block(&text[64 * b]);
    const uint64_t gaps = block.gaps();
    const uint64_t digits = block.digits();
    const uint64_t points = block.find('.');
    uint64_t signs = block.find('-');
    const uint64_t word_starts = after_gap(gaps);
    const uint64_t digit_before = after_digit(digits);
    uint64_t wrong = ~(gaps | digits | points | signs);
    uint64_t exponent_ends = 0;
    if ((wrong | after_e.last >> 63 | past_exponent.carry) == 0) {
      wrong = signs & ~word_starts;
    } else {
      const uint64_t es = block.find('e') | block.find('E');
      const uint64_t pluses = block.find('+');
      const uint64_t exponent_starts = after_e(es);
      wrong = (wrong & ~(es | pluses)) | (es & ~digit_before) | (pluses & ~exponent_starts) |
              (signs & ~(word_starts | exponent_starts));
      signs |= pluses;
      exponent_ends = past_exponent(exponent_starts, digits | signs);
      wrong |= exponent_ends & ~gaps;
    }
    const uint64_t fraction_ends = past_fraction(after_point(points), digits | signs);
    wrong |= fraction_ends & points;
    const uint64_t word_ends = gaps & ~word_starts;
    const uint64_t declined = past_word(wrong, ~gaps) | (word_ends & ~digit_before);
    decimal_[b] = word_ends & ~declined;
    whole_[b] = decimal_[b] & ~(fraction_ends | exponent_ends);
  }
}

WordForms::WordForms(std::string_view text) {
  if (__builtin_cpu_supports("avx2") && __builtin_cpu_supports("bmi")) examine(text);
}
#else
WordForms::WordForms(std::string_view) {}
#endif

size_t WordForms::count_decimals(size_t end) const {
  return posix::with_newest_instructions([&] {
    size_t count = std::popcount(decimal_[end / 64] << (63 - end % 64));
    for (size_t b = 0; b < end / 64; ++b) count += std::popcount(decimal_[b]);
    return count;
  });
}

}  // namespace jitstager::files
