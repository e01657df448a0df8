// Finds kinds of characters in a block of 64, as one bit for each. Use it only in a function marked
// JITSTAGER_AVX2, and call that only if posix::has_avx2().
#pragma once

#ifdef __x86_64__
#include <immintrin.h>

#include <cstddef>
#include <cstdint>

namespace jitstager::files {

// NOLINTBEGIN(portability-simd-intrinsics)
class CharacterBlock {
 public:
  static constexpr size_t size = 64;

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
  /// Separators and line feeds. They differ in their low four bits, so those serve as an index into
  /// a table of them.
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

}  // namespace jitstager::files
#endif
