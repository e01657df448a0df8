// A product is first turned into doubles that add up to it exactly, by fused multiply-adds. Those
// are summed by extraction (Rump, Ogita and Oishi, 2008): adding and subtracting a large power of
// two cuts each value's leading bits off, and these parts can be added without rounding. What is
// left goes round again.
#include "formats/features/product_sum.hpp"

#include <algorithm>
#include <array>
#include <cmath>
#include <cstring>
#include <utility>

#include "formats/posix/cpu.hpp"

namespace jitstager::features {
namespace {

constexpr int batch_bits = 9;
constexpr size_t batch_rows = size_t{1} << batch_bits;
/// Products of three values between these neither overflow nor lose a bit to underflow.
constexpr double least_ordinary = 0x1p-300;
constexpr double most_ordinary = 0x1p300;

// GCC and Clang compile these to whatever vectors the CPU has.
using Lanes [[gnu::vector_size(32)]] = double;
constexpr size_t lane_count = sizeof(Lanes) / sizeof(double);
/// Independent running results, so that an addition need not wait for the one before.
constexpr size_t chains = 4;

struct Batch {
  alignas(sizeof(Lanes)) std::array<double, batch_rows> values;
  double greatest;  ///< No magnitude is above it.
};

/// Sets `greatest`, and returns whether every value is zero or of an ordinary size.
JITSTAGER_INLINE bool measure_batch(Batch& batch) {
  Lanes most[chains] = {};  // NOLINT(*-c-arrays): a template would drop the vector's size
  Lanes odd[chains] = {};   // NOLINT(*-c-arrays)
  for (size_t row = 0; row < batch_rows; row += chains * lane_count) {
#pragma GCC unroll 4
    for (size_t c = 0; c < chains; ++c) {
      Lanes x;
      std::memcpy(&x, &batch.values[row + c * lane_count], sizeof x);
      x = x > -x ? x : -x;
      most[c] = most[c] > x ? most[c] : x;
      odd[c] += x >= least_ordinary ? Lanes{} : x;
    }
  }
  double small_or_nan = 0;
  batch.greatest = 0;
  for (size_t i = 0; i < chains * lane_count; ++i) {
    batch.greatest = std::max(batch.greatest, most[i / lane_count][i % lane_count]);
    small_or_nan += odd[i / lane_count][i % lane_count];
  }
  return small_or_nan == 0 && batch.greatest <= most_ordinary;
}

/// Takes the leading bits off every value, and returns their sum.
JITSTAGER_INLINE double extract_leading(Batch& batch) {
  const double large = std::ldexp(1.0, std::ilogb(batch.greatest) + batch_bits + 2);
  Lanes sums[chains] = {};  // NOLINT(*-c-arrays)
  Lanes most[chains] = {};  // NOLINT(*-c-arrays)
  for (size_t row = 0; row < batch_rows; row += chains * lane_count) {
#pragma GCC unroll 4
    for (size_t c = 0; c < chains; ++c) {
      Lanes x;
      std::memcpy(&x, &batch.values[row + c * lane_count], sizeof x);
      const Lanes leading = (x + large) - large;
      sums[c] += leading;
      x -= leading;
      std::memcpy(&batch.values[row + c * lane_count], &x, sizeof x);
      x = x > -x ? x : -x;
      most[c] = most[c] > x ? most[c] : x;
    }
  }
  double sum = 0;
  batch.greatest = 0;
  for (size_t i = 0; i < chains * lane_count; ++i) {
    sum += sums[i / lane_count][i % lane_count];
    batch.greatest = std::max(batch.greatest, most[i / lane_count][i % lane_count]);
  }
  return sum;
}

/// Multiplies `term` by `factor`, and puts what the rounding has lost in `error`.
JITSTAGER_INLINE void multiply_exactly(Batch& __restrict term, const Batch& __restrict factor,
                                       Batch& __restrict error) {
  for (size_t row = 0; row < batch_rows; ++row) {
    const double product = term.values[row] * factor.values[row];
    error.values[row] = std::fma(term.values[row], factor.values[row], -product);
    term.values[row] = product;
  }
  term.greatest *= factor.greatest;
  error.greatest = term.greatest * 0x1p-52;
}

/// Adds the rows that the fast way cannot take, and sets them to zero.
void take_odd_rows(ExactSum& sum, std::span<Batch> factors) {
  for (size_t row = 0; row < batch_rows; ++row) {
    bool is_ordinary = true;
    bool is_finite = true;
    for (const Batch& factor : factors) {
      const double size = std::abs(factor.values[row]);
      is_ordinary &= size == 0 || (size >= least_ordinary && size <= most_ordinary);
      is_finite &= std::isfinite(size);
    }
    if (is_ordinary) continue;
    std::array<double, 3> values{1, 1, 1};
    for (size_t f = 0; f < factors.size(); ++f)
      values[f] = std::exchange(factors[f].values[row], 0);
    if (!is_finite) continue;
    const Dyadic a(values[0]);
    const Dyadic b(values[1]);
    const Dyadic c(values[2]);
    const __int128 product = __int128{a.mantissa} * b.mantissa;
    const int exponent = a.exponent + b.exponent + c.exponent;
    sum.add((product >> 53) * c.mantissa, exponent + 53);
    sum.add((product & ((int64_t{1} << 53) - 1)) * c.mantissa, exponent);
  }
  for (Batch& factor : factors) measure_batch(factor);
}

JITSTAGER_INLINE void add_in_batches(ExactSum& sum,
                                     std::initializer_list<std::span<const double>> factors) {
  // NOLINTBEGIN(*-member-init): they are written before they are read, and clearing them is slow
  std::array<Batch, 3> batches;
  std::array<Batch, 3> errors;
  // NOLINTEND(*-member-init)
  const size_t rows = factors.begin()->size();
  for (size_t first = 0; first < rows; first += batch_rows) {
    size_t count = 0;
    bool is_ordinary = true;
    for (const std::span<const double> factor : factors) {
      if (factor.empty()) continue;
      Batch& batch = batches[count++];
      std::fill(
          std::copy_n(&factor[first], std::min(batch_rows, rows - first), batch.values.begin()),
          batch.values.end(), 0);
      is_ordinary &= measure_batch(batch);
    }
    if (!is_ordinary) take_odd_rows(sum, std::span(batches).first(count));
    if (count > 1) multiply_exactly(batches[0], batches[1], errors[0]);
    if (count > 2) multiply_exactly(batches[0], batches[2], errors[1]);
    if (count > 2) multiply_exactly(errors[0], batches[2], errors[2]);
    for (size_t t = 0; t < size_t{1} << (count - 1); ++t) {
      Batch& term = t == 0 ? batches[0] : errors[t - 1];
      while (term.greatest > 0) sum.add(extract_leading(term));
    }
  }
}

}  // namespace

void add_products(ExactSum& sum, std::initializer_list<std::span<const double>> factors) {
  posix::with_newest_instructions([&] { add_in_batches(sum, factors); });
}

}  // namespace jitstager::features
