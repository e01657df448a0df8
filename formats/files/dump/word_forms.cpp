#include "formats/files/dump/word_forms.hpp"

#include <bit>
#include <utility>

#include "formats/files/dump/character_block.hpp"
#include "formats/posix/cpu.hpp"

namespace jitstager::files {

#ifdef __x86_64__
namespace {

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

JITSTAGER_AVX2 void WordForms::examine(std::string_view text) {
  Following after_gap{~uint64_t{0}};
  Following after_digit;
  Following after_point;
  Following after_e;
  SkippingRun past_fraction;
  SkippingRun past_exponent;
  SkippingRun past_word;
  for (size_t b = 0; CharacterBlock::size * (b + 1) <= text.size(); ++b) {
    const CharacterBlock block(&text[CharacterBlock::size * b]);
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
  if (posix::has_avx2()) examine(text);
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
