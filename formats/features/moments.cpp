#include "formats/features/moments.hpp"

#include <algorithm>
#include <numeric>

namespace jitstager::features {
namespace {

/// Values are summed in batches of this size, because each adds up to two terms to a bin.
constexpr size_t batch_size = BinnedSum::max_terms / 2;

/// Running results are kept side by side, which lets the loop vectorise under IEEE rules.
constexpr size_t lanes = 8;

Moments count_in_lanes(std::span<const double> values) {
  std::array<double, lanes> counts{};
  std::array<double, lanes> least{};
  std::array<double, lanes> most{};
  least.fill(HUGE_VAL);
  most.fill(-HUGE_VAL);
  for (size_t first = 0; first < values.size(); first += lanes) {
    for (size_t lane = 0; lane < lanes; ++lane) {
      const double value = values[first + lane];
      counts[lane] += std::isnan(value) ? 0.0 : 1.0;
      least[lane] = value < least[lane] ? value : least[lane];
      most[lane] = value > most[lane] ? value : most[lane];
    }
  }
  const auto count = static_cast<uint64_t>(std::reduce(counts.begin(), counts.end()));
  return count == 0
             ? Moments{}
             : Moments{count, key_of(std::ranges::min(least)), key_of(std::ranges::max(most))};
}

void add_plain(std::span<const double> values, Moments::Order order, Moments& moments) {
  BinnedSum sum(1);
  BinnedSum squares(order == Moments::Order::squares ? 2 : 0);
  for (const double value : values) {
    if (!std::isfinite(value)) continue;
    const Dyadic x(value);
    sum.add(x.mantissa, x.exponent);
    if (order == Moments::Order::squares)
      squares.add(__int128{x.mantissa} * x.mantissa, 2 * x.exponent);
  }
  sum.empty_into(moments.sum);
  squares.empty_into(moments.squares);
}

void add_weighted(const Sample& sample, Moments::Order order, Moments& moments) {
  BinnedSum weight(1);
  BinnedSum sum(2);
  BinnedSum squares(order == Moments::Order::squares ? 3 : 0);
  for (size_t i = 0; i < sample.values.size(); ++i) {
    if (std::isnan(sample.values[i])) continue;
    const Dyadic w(sample.weights[i]);
    weight.add(w.mantissa, w.exponent);
    if (order == Moments::Order::none || std::isinf(sample.values[i])) continue;
    const Dyadic x(sample.values[i]);
    sum.add(__int128{w.mantissa} * x.mantissa, w.exponent + x.exponent);
    if (order != Moments::Order::squares) continue;
    const __int128 square = __int128{x.mantissa} * x.mantissa;
    const int exponent = w.exponent + 2 * x.exponent;
    squares.add((square >> 53) * w.mantissa, exponent + 53);
    squares.add((square & ((int64_t{1} << 53) - 1)) * w.mantissa, exponent);
  }
  weight.empty_into(moments.weight);
  sum.empty_into(moments.sum);
  squares.empty_into(moments.squares);
}

}  // namespace

JITSTAGER_DEFINE_JSON(Moments, count, least, most, weight, sum, squares)

Moments Moments::of(const Sample& sample, Order order) {
  const bool weighted = !sample.weights.empty();
  Moments moments;
  const size_t in_lanes = weighted ? 0 : sample.values.size() / lanes * lanes;
  if (in_lanes > 0) moments = count_in_lanes(sample.values.first(in_lanes));
  for (size_t i = in_lanes; i < sample.values.size(); ++i) {
    if (std::isnan(sample.values[i]) || (weighted && sample.weights[i] == 0)) continue;
    ++moments.count;
    moments.least = std::min(moments.least, key_of(sample.values[i]));
    moments.most = std::max(moments.most, key_of(sample.values[i]));
  }
  if (!weighted) moments.weight.add(moments.count, 0);
  for (size_t first = 0; first < sample.values.size(); first += batch_size) {
    const auto values =
        sample.values.subspan(first, std::min(batch_size, sample.values.size() - first));
    if (weighted) {
      add_weighted({values, sample.weights.subspan(first)}, order, moments);
    } else if (order != Order::none) {
      add_plain(values, order, moments);
    }
  }
  return moments;
}

void Moments::merge(const Moments& other) {
  count += other.count;
  least = std::min(least, other.least);
  most = std::max(most, other.most);
  weight.add(other.weight);
  sum.add(other.sum);
  squares.add(other.squares);
}

}  // namespace jitstager::features
