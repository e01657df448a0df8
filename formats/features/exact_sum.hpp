// Sums without rounding, which therefore do not depend on the order of their terms.
#pragma once

#include <bit>
#include <cstdint>
#include <vector>

#include "formats/wire/data/json.hpp"

namespace jitstager::features {

/// A finite double as `mantissa` times two to the `exponent`.
struct Dyadic {
  static constexpr int least_exponent = -1074;

  explicit Dyadic(double value) {
    const auto bits = std::bit_cast<uint64_t>(value);
    const int biased = static_cast<int>(bits >> 52 & 0x7ff);
    const auto magnitude =
        static_cast<int64_t>((bits & ~uint64_t{0} >> 12) | uint64_t{biased != 0} << 52);
    mantissa = bits >> 63 != 0 ? -magnitude : magnitude;
    exponent = least_exponent + biased - (biased != 0 ? 1 : 0);
  }

  int64_t mantissa;
  int exponent;
};

/// The sum over i of digits[i] times two to the 32 (first + i). Digits may have any size and sign.
struct ExactSum {
  int32_t first = 0;
  std::vector<int64_t> digits;

  /// Adds `value` times two to the `exponent`.
  void add(__int128 value, int exponent);
  void add(double finite);
  void add(const ExactSum& other);
  /// The sum's approximate value. It is within a few roundings if no term was negative.
  long double approximate() const;

 private:
  void add_digit(int32_t place, int64_t digit);
};

/// Adds many terms faster than an ExactSum can, by keeping an integer for each exponent.
class BinnedSum {
 public:
  /// A product of two mantissas has 106 bits, so a bin can take this many before it is emptied.
  static constexpr uint64_t max_terms = 1 << 20;

  /// Each term will be a product of `factors` doubles, which sets the range of exponents.
  explicit BinnedSum(int factors)
      : least_(factors * Dyadic::least_exponent), bins_(factors * 2100) {}

  void add(__int128 value, int exponent) { bins_[exponent - least_] += value; }
  /// Adds all terms to `sum`, and starts again from zero.
  void empty_into(ExactSum& sum);

 private:
  int least_;
  std::vector<__int128> bins_;
};

JITSTAGER_DECLARE_JSON(ExactSum);

}  // namespace jitstager::features
