// A polynomial over the scrambled words, modulo 2^64. The scrambling is a bijection and the base is
// odd, so any change to a single value changes the result.
#include "formats/files/checksum.hpp"

#include <array>

namespace jitstager::files {
namespace {

constexpr uint64_t base = 0x9e3779b97f4a7c15;

constexpr uint64_t power_of_base(uint64_t exponent) {
  uint64_t result = 1;
  for (uint64_t square = base; exponent > 0; exponent >>= 1, square *= square) {
    if ((exponent & 1) != 0) result *= square;
  }
  return result;
}

uint64_t scramble(uint64_t word) { return (word ^ (word >> 32)) + 1; }

template <size_t Size>
Checksum sum_words(std::string_view bytes) {
  const auto word_at = [bytes](uint64_t i) {
    uint64_t word = 0;
    std::memcpy(&word, bytes.data() + i * Size, Size);
    return scramble(word);
  };
  Checksum sum{0, bytes.size() / Size};
  // Four interleaved polynomials hide the multiplier's latency.
  std::array<uint64_t, 4> lanes{};
  constexpr uint64_t stride = power_of_base(4);
  uint64_t i = 0;
  for (; i + 4 <= sum.words; i += 4) {
    for (size_t lane = 0; lane < 4; ++lane) lanes[lane] = lanes[lane] * stride + word_at(i + lane);
  }
  for (const uint64_t lane : lanes) sum.value = sum.value * base + lane;
  for (; i < sum.words; ++i) sum.value = sum.value * base + word_at(i);
  return sum;
}

}  // namespace

Checksum Checksum::of(const wire::Table& table, size_t column) {
  return visit_type(table.schema[column].type, [&]<class Value>(Value) {
    return sum_words<std::min<size_t>(sizeof(Value), 8)>(table.bytes(column));
  });
}

JITSTAGER_DEFINE_JSON(Checksum, value, words)

uint64_t Checksum::share(uint64_t words_after) const { return value * power_of_base(words_after); }

void Checksum::append(const Checksum& later) {
  value = share(later.words) + later.value;
  words += later.words;
}

}  // namespace jitstager::files
