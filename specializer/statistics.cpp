#include "specializer/statistics.hpp"

#include <gmpxx.h>

namespace jitstager::specializer {
namespace {

using features::Moments;

mpq_class scaled(const mpq_class& value, int64_t power) {
  return power < 0 ? mpq_class(value >> -power) : mpq_class(value << power);
}

mpq_class exactly(const features::ExactSum& sum) {
  mpz_class whole = 0;
  for (size_t place = sum.digits.size(); place-- > 0;) whole = (whole << 32) + sum.digits[place];
  return scaled(whole, 32 * int64_t{sum.first});
}

int64_t magnitude(const mpq_class& value) {
  return static_cast<int64_t>(mpz_sizeinbase(value.get_num_mpz_t(), 2)) -
         static_cast<int64_t>(mpz_sizeinbase(value.get_den_mpz_t(), 2));
}

/// GMP's own conversion truncates. This keeps about 61 bits, and makes the last odd if any were
/// cut, after which the processor rounds as it would have rounded the exact value.
double nearest(const mpq_class& value) {
  const int64_t power = 61 - magnitude(value);
  const mpq_class wide = scaled(abs(value), power);
  const int64_t bits = mpz_class(wide).get_si() | (wide.get_den() != 1 ? 1 : 0);
  return std::ldexp(static_cast<double>(sgn(value) * bits), static_cast<int>(-power));
}

/// The sum of the infinities among the values, or 0.
double infinities(const Moments& moments) {
  const double below = minimum(moments) == -HUGE_VAL ? -HUGE_VAL : 0;
  if (maximum(moments) != HUGE_VAL) return below;
  return below == 0 ? HUGE_VAL : NAN;
}

std::optional<mpq_class> exact_variance(const Moments& moments) {
  if (moments.count == 0 || infinities(moments) != 0) return std::nullopt;
  const mpq_class weight = exactly(moments.weight);
  const mpq_class average = exactly(moments.sum) / weight;
  return mpq_class(exactly(moments.squares) / weight - average * average);
}

}  // namespace

double rounded(const features::ExactSum& sum) { return nearest(exactly(sum)); }

double share(const features::ExactSum& part, const features::ExactSum& whole) {
  const mpq_class divisor = exactly(whole);
  return divisor == 0 ? NAN : nearest(exactly(part) / divisor);
}

double minimum(const Moments& moments) {
  return moments.count == 0 ? NAN : features::value_of(moments.least);
}
double maximum(const Moments& moments) {
  return moments.count == 0 ? NAN : features::value_of(moments.most);
}
double sum(const Moments& moments) {
  return infinities(moments) != 0 ? infinities(moments) : rounded(moments.sum);
}
double mean(const Moments& moments) {
  return infinities(moments) != 0 ? infinities(moments) : share(moments.sum, moments.weight);
}

double variance(const Moments& moments) {
  const auto exact = exact_variance(moments);
  return exact ? nearest(*exact) : NAN;
}

double covariance(const features::JointMoments& joint) {
  if (joint.first.count == 0 || infinities(joint.first) != 0 || infinities(joint.second) != 0)
    return NAN;
  const mpq_class weight = exactly(joint.first.weight);
  return nearest(exactly(joint.products) / weight -
                 exactly(joint.first.sum) * exactly(joint.second.sum) / (weight * weight));
}

double stddev(const Moments& moments) {
  const auto exact = exact_variance(moments);
  if (!exact) return NAN;
  // The variance itself may be beyond a double's range.
  const int64_t half = magnitude(*exact) / 2;
  return std::ldexp(std::sqrt(nearest(scaled(*exact, -2 * half))), static_cast<int>(half));
}

}  // namespace jitstager::specializer
