#include "formats/features/moments.hpp"

#include <algorithm>
#include <numeric>

#include "formats/features/product_sum.hpp"
#include "formats/posix/cpu.hpp"

namespace jitstager::features {
namespace {

/// Values are taken in runs of this many, which stay in the cache for all their passes.
constexpr size_t run_size = 2048;

/// Running results are kept side by side, which lets the loop vectorise under IEEE rules.
constexpr size_t lanes = 8;

JITSTAGER_INLINE Moments count_in_lanes(std::span<const double> values) {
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

Sample run_of(const Sample& sample, size_t first) {
  const size_t count = std::min(run_size, sample.values.size() - first);
  return {sample.values.subspan(first, count),
          sample.weights.empty() ? sample.weights : sample.weights.subspan(first, count)};
}

void add_run(const Sample& run, Moments::Order order, Moments& moments) {
  const bool weighted = !run.weights.empty();
  const size_t in_lanes = weighted ? 0 : run.values.size() / lanes * lanes;
  Moments own =
      posix::with_newest_instructions([&] { return count_in_lanes(run.values.first(in_lanes)); });
  std::array<double, run_size> counted_weights;  // NOLINT(*-member-init)
  for (size_t i = in_lanes; i < run.values.size(); ++i) {
    if (std::isnan(run.values[i]) || (weighted && run.weights[i] == 0)) continue;
    if (weighted) counted_weights[own.count] = run.weights[i];
    ++own.count;
    own.least = std::min(own.least, key_of(run.values[i]));
    own.most = std::max(own.most, key_of(run.values[i]));
  }
  moments.merge(own);
  if (weighted) {
    add_products(moments.weight, {std::span(counted_weights).first(own.count)});
  } else {
    moments.weight.add(own.count, 0);
  }
  if (order != Moments::Order::none) add_products(moments.sum, {run.values, run.weights});
  if (order == Moments::Order::squares)
    add_products(moments.squares, {run.values, run.values, run.weights});
}

}  // namespace

JITSTAGER_DEFINE_JSON(Moments, count, least, most, weight, sum, squares)
JITSTAGER_DEFINE_JSON(JointMoments, first, second, products)

Moments Moments::of(const Sample& sample, Order order) {
  Moments moments;
  for (size_t first = 0; first < sample.values.size(); first += run_size)
    add_run(run_of(sample, first), order, moments);
  return moments;
}

JointMoments JointMoments::of(const Sample& sample, std::span<const double> others) {
  JointMoments joint;
  std::vector<double> firsts(run_size);
  std::vector<double> seconds(run_size);
  for (size_t first = 0; first < sample.values.size(); first += run_size) {
    const Sample run = run_of(sample, first);
    firsts.resize(run.values.size());
    seconds.resize(run.values.size());
    for (size_t i = 0; i < run.values.size(); ++i) {
      const bool counts = !std::isunordered(run.values[i], others[first + i]);
      firsts[i] = counts ? run.values[i] : NAN;
      seconds[i] = counts ? others[first + i] : NAN;
    }
    add_run({firsts, run.weights}, Moments::Order::sums, joint.first);
    add_run({seconds, run.weights}, Moments::Order::sums, joint.second);
    add_products(joint.products, {firsts, seconds, run.weights});
  }
  return joint;
}

void JointMoments::merge(const JointMoments& other) {
  first.merge(other.first);
  second.merge(other.second);
  products.add(other.products);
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
