// The count, extremes and exact sums of a run of values.
#pragma once

#include <cmath>
#include <span>

#include "formats/features/exact_sum.hpp"

namespace jitstager::features {

/// An integer that sorts as its double does, with -0.0 before 0.0 and NaN beyond the infinities.
using Key = uint64_t;

constexpr Key key_of(double value) {
  const auto bits = std::bit_cast<uint64_t>(value);
  return bits ^ (static_cast<uint64_t>(static_cast<int64_t>(bits) >> 63) | uint64_t{1} << 63);
}
constexpr double value_of(Key key) {
  return std::bit_cast<double>(key >> 63 != 0 ? key ^ uint64_t{1} << 63 : ~key);
}

/// Values, and their weights if they have any. A value counts unless it is NaN or its weight is
/// zero; kernels store a weight that is not a positive number as zero. No value is -0.0, so values
/// and their keys compare alike.
struct Sample {
  std::span<const double> values;
  std::span<const double> weights;
};

struct Moments {
  /// The highest power of the values that is summed.
  enum class Order : uint8_t { none, sums, squares };

  uint64_t count = 0;
  Key least = UINT64_MAX;
  Key most = 0;
  ExactSum weight;  ///< The sum of the weights, or the count if there are no weights.
  ExactSum sum;     ///< `sum` and `squares` are weighted, and leave out infinities.
  ExactSum squares;

  static Moments of(const Sample& sample, Order order);
  void merge(const Moments& other);
};

/// What the covariance of two values needs. A record counts only if neither of them is NaN.
struct JointMoments {
  Moments first;
  Moments second;
  ExactSum products;

  /// `others` has the second value of each record of the sample.
  static JointMoments of(const Sample& sample, std::span<const double> others);
  void merge(const JointMoments& other);
};

JITSTAGER_DECLARE_JSON(Moments);
JITSTAGER_DECLARE_JSON(JointMoments);

}  // namespace jitstager::features
