#include "formats/files/dump/plain_text.hpp"

#include <cstring>

#include "formats/posix/cpu.hpp"

namespace jitstager::files {

#ifdef __x86_64__
namespace {

constexpr size_t block_size = 64;
using Characters [[gnu::vector_size(16)]] = signed char;

/// One bit for each character of the block at `at`, which is set if it passes the test.
template <class Test>
uint64_t find_in_block(const char* at, const Test& test) {
  uint64_t bits = 0;
#pragma GCC unroll 4
  for (size_t first = 0; first < block_size; first += sizeof(Characters)) {
    Characters characters;
    std::memcpy(&characters, at + first, sizeof characters);
    const uint64_t found = _mm_movemask_epi8(std::bit_cast<__m128i>(test(characters)));
    bits |= found << first;
  }
  return bits;
}

uint64_t find_line_feeds(const char* at) {
  return find_in_block(at, [](Characters c) { return c == '\n'; });
}

JITSTAGER_INLINE size_t list_word_ends(std::string_view text, std::span<uint16_t> into) {
  const auto is_gap = [](auto c) {
    return (c == ' ') | (c == '\t') | (c == '\r') | (c == ',') | (c == '\n');
  };
  size_t count = 0;
  for (size_t at = 0; at + block_size < text.size(); at += block_size) {
    const uint64_t gaps = find_in_block(&text[at], is_gap);
    const uint64_t gap_follows = gaps >> 1 | static_cast<uint64_t>(is_gap(text[at + block_size]))
                                                 << 63;
    uint64_t ends = (~gaps & gap_follows) | find_line_feeds(&text[at]);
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

}  // namespace

Lines leading_lines(std::string_view text, CharacterRange starts, uint64_t most) {
  Lines lines;
  for (size_t at = 0; at + block_size <= text.size(); at += block_size) {
    for (uint64_t feeds = find_line_feeds(&text[at]); feeds != 0; feeds &= feeds - 1) {
      const char first = text[lines.bytes];
      if (lines.count == most || first < starts.first || first > starts.last) return lines;
      lines = {at + std::countr_zero(feeds) + 1, lines.count + 1};
    }
  }
  return lines;
}

size_t find_word_ends(std::string_view text, std::span<uint16_t> into) {
  return posix::with_newest_instructions([&] { return list_word_ends(text, into); });
}
#else
Lines leading_lines(std::string_view, CharacterRange, uint64_t) { return {}; }
size_t find_word_ends(std::string_view, std::span<uint16_t>) { return 0; }
#endif

}  // namespace jitstager::files
