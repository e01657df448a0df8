// Ids in ascending order, with an encoding that takes almost no room for evenly spaced ones.
#pragma once

#include <array>
#include <numeric>
#include <string>
#include <vector>

#include "formats/wire/data/json.hpp"

namespace jitstager::features {

struct SortedIds {
  std::vector<uint64_t> values;  ///< They may repeat.

  /// Each run of equal differences is a varint of twice the difference. If that is odd, a varint
  /// of the run's length follows.
  std::string encode() const;
  /// Throws Error.
  static SortedIds decode(std::string_view bytes);
};

JITSTAGER_DECLARE_JSON(SortedIds);

/// Sorts by the id that is each pair's first member. It is a stable radix sort, which passes over
/// the digits in which all ids agree.
template <class Value>
void sort_by_id(std::vector<std::pair<uint64_t, Value>>& pairs) {
  constexpr int digit_bits = 11;
  constexpr uint64_t digit_mask = (1 << digit_bits) - 1;
  uint64_t differing = 0;
  for (const auto& pair : pairs) differing |= pair.first ^ pairs[0].first;
  std::vector<std::pair<uint64_t, Value>> sorted(pairs.size());
  for (int shift = 0; shift < 64; shift += digit_bits) {
    if ((differing >> shift & digit_mask) == 0) continue;
    std::array<size_t, digit_mask + 1> places{};
    for (const auto& pair : pairs) ++places[pair.first >> shift & digit_mask];
    std::exclusive_scan(places.begin(), places.end(), places.begin(), size_t{0});
    for (const auto& pair : pairs) sorted[places[pair.first >> shift & digit_mask]++] = pair;
    pairs.swap(sorted);
  }
}

}  // namespace jitstager::features
