#include "formats/files/dump/plain_text.hpp"

#include "formats/files/dump/character_block.hpp"
#include "formats/posix/cpu.hpp"

namespace jitstager::files {

#ifdef __x86_64__
namespace {

constexpr size_t block_size = CharacterBlock::size;

JITSTAGER_AVX2 size_t list_word_ends(std::string_view text, std::span<uint16_t> into) {
  size_t count = 0;
  for (size_t at = 0; at + block_size < text.size(); at += block_size) {
    const CharacterBlock block(&text[at]);
    const uint64_t word_ends = ~block.gaps() & CharacterBlock(&text[at + 1]).gaps();
    uint64_t ends = word_ends | block.find('\n');
    const size_t found = std::popcount(ends);
    // Writing more than were found costs less than a branch that cannot be foreseen.
    for (size_t first = 0; first < found; first += 12) {
#pragma GCC unroll 12
      for (size_t i = first; i < first + 12; ++i, ends &= ends - 1)
        into[count + i] = at + std::countr_zero(ends);
    }
    count += found;
  }
  return count;
}

JITSTAGER_AVX2 Lines count_leading_lines(std::string_view text, CharacterRange starts,
                                         uint64_t most) {
  Lines lines;
  for (size_t at = 0; at + block_size <= text.size(); at += block_size) {
    for (uint64_t feeds = CharacterBlock(&text[at]).find('\n'); feeds != 0; feeds &= feeds - 1) {
      const char first = text[lines.bytes];
      if (lines.count == most || first < starts.first || first > starts.last) return lines;
      lines = {at + std::countr_zero(feeds) + 1, lines.count + 1};
    }
  }
  return lines;
}

}  // namespace

Lines leading_lines(std::string_view text, CharacterRange starts, uint64_t most) {
  return posix::has_avx2() ? count_leading_lines(text, starts, most) : Lines();
}

size_t find_word_ends(std::string_view text, std::span<uint16_t> into) {
  return posix::has_avx2() ? list_word_ends(text, into) : 0;
}
#else
Lines leading_lines(std::string_view, CharacterRange, uint64_t) { return {}; }
size_t find_word_ends(std::string_view, std::span<uint16_t>) { return 0; }
#endif

}  // namespace jitstager::files
