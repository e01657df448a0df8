// The statistics, histogram and bitmap index of one stored column of one block.
//
// Bins are as wide as a power of two and start at multiples of it. So a block can choose its own,
// knowing nothing of the others, and they still merge into the bins that the whole step would have.
#pragma once

#include "formats/features/id_set.hpp"
#include "formats/features/moments.hpp"
#include "formats/wire/data/table.hpp"

namespace jitstager::features {

/// Bin b holds the values from (first + b) to (first + b + 1) times two to the `exponent`.
struct Bins {
  static constexpr int64_t most = 64;

  int32_t exponent = 0;
  int64_t first = 0;
  int64_t last = -1;

  size_t size() const { return last + 1 - first; }
  double edge(size_t bin) const { return std::ldexp(first + static_cast<int64_t>(bin), exponent); }
  /// The narrowest bins that hold both ours and the other's.
  Bins with(const Bins& other) const;
  /// Which of our bins holds bin `bin` of `finer`.
  size_t holding(const Bins& finer, size_t bin) const;
};

struct Tag {
  std::string column;
  uint32_t rank = 0;
  uint64_t rows = 0;
  Moments moments;
  Bins bins;                   ///< The bins cover all the finite values.
  std::vector<IdSet> members;  ///< The rows in each bin, counted from the block's first.

  static Tag of(const wire::Table& table, const std::string& column, uint32_t rank);
};

JITSTAGER_DECLARE_JSON(Tag);

}  // namespace jitstager::features
