// The statistics of one stored column of one block, and the bin of each of its rows. Stager 0 makes
// the step's histogram and bitmap index from those.
//
// Bins are as wide as a power of two and start at multiples of it. So a block can choose its own,
// knowing nothing of the others, and they still merge into the bins that the whole step would have.
#pragma once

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
  static constexpr char no_bin = 127;  ///< That of a value which is not finite.

  std::string column;
  uint32_t rank = 0;
  uint64_t rows = 0;
  Moments moments;
  Bins bins;               ///< The bins cover all the finite values.
  std::string bin_of_row;  ///< One byte for each row. It is empty if there are no bins.

  static Tag of(const wire::Table& table, const std::string& column, uint32_t rank);
  /// The same in two parts. A tap does only the first, since its stager gets the values anyway, and
  /// finds their bins in less time than it would take to send those.
  static Tag without_rows(const wire::Table& table, const std::string& column, uint32_t rank);
  void find_bins_of_rows(const wire::Table& table);
};

JITSTAGER_DECLARE_JSON(Tag);

}  // namespace jitstager::features
