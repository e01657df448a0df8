// The count, weight and exact sum of a value in each bin of one or two axes.
#pragma once

#include <map>

#include "formats/features/moments.hpp"

namespace jitstager::features {

/// Equal bins from `lo` to `hi`. Both are NaN if the snippet's bounds gave no range.
struct BinAxis {
  double lo = 0;
  double hi = 0;
  uint32_t bins = 0;

  /// As numpy computes them.
  std::vector<double> edges() const;
  bool operator==(const BinAxis& other) const {
    return key_of(lo) == key_of(other.lo) && key_of(hi) == key_of(other.hi) && bins == other.bins;
  }
};

struct Profile {
  static constexpr uint32_t max_bins = 1 << 20;

  struct Bin {
    uint64_t count = 0;
    ExactSum weight;
    ExactSum sum;           ///< It is weighted, and leaves out infinities.
    double infinities = 0;  ///< Their sum.
  };

  std::string name;
  std::vector<BinAxis> axes;
  std::map<uint32_t, Bin> filled;  ///< By the bin's number in C order. Empty bins are absent.
  uint64_t outside = 0;            ///< The values that lie in no bin.

  size_t bins() const;
  /// `numbers` has each value's bin, or -1 for none.
  void add(const Sample& sample, std::span<const int32_t> numbers);
  /// Throws Error if the other has other bins.
  void merge(const Profile& other);
};

JITSTAGER_DECLARE_JSON(Profile);

}  // namespace jitstager::features
