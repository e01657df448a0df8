#include "specializer/quantile_search.hpp"

#include <algorithm>

#include "specializer/statistics.hpp"

namespace jitstager::specializer {
namespace {

using features::key_of;
using features::value_of;

constexpr uint32_t most_listed = 4096;

/// How many values the next step's window should hold. The upper limit is half of what a block's
/// summary may list (see jit/summarise.cpp).
double values_wanted(uint64_t count) {
  return std::clamp(static_cast<double>(count) / 100, 128.0, 32768.0);
}

}  // namespace

std::optional<double> level_if_far_off(double value, double level, uint32_t subject,
                                       const features::Moments& whole,
                                       const features::RangeCountsList& answers) {
  const features::Key key = key_of(value);
  const auto answer = std::ranges::find_if(answers, [&](const features::RangeCounts& one) {
    return one.query.subject == subject && one.query.lo <= key && key <= one.query.hi;
  });
  if (answer == answers.end() || whole.count == 0 || std::isnan(value)) return std::nullopt;
  const auto count = static_cast<double>(whole.count);
  const auto share_of = [&](const features::WeightedCount& mass) {
    return answer->query.weight ? share(mass.weight, whole.weight)
                                : static_cast<double>(mass.count) / count;
  };
  // Values that equal it, or share its cell, could be on either side.
  features::WeightedCount under = answer->below;
  features::WeightedCount up_to = answer->below;
  for (const features::Cell& cell : answer->in_order()) {
    if (cell.hi < key) under.add(cell.mass);
    if (cell.lo <= key) up_to.add(cell.mass);
  }
  const double found = std::clamp(level, share_of(under), share_of(up_to));
  const auto is_far = [](double a, double b) { return a > 3 * b || b > 3 * a; };
  const double by_chance = std::max(4 * std::sqrt(count * level * (1 - level)), 10.0);
  if (std::abs(found - level) * count <= by_chance) return std::nullopt;
  return is_far(found, level) || is_far(1 - found, 1 - level) ? std::optional(found) : std::nullopt;
}

QuantileSearch::QuantileSearch(uint32_t subject, std::optional<uint32_t> weight,
                               const features::Moments& whole, double level)
    : range_{subject, weight, whole.least, whole.most, most_listed},
      whole_(whole),
      level_(level),
      exists_(whole.count > 0 && level >= 0 && level <= 1) {}

QuantileSearch QuantileSearch::for_rank(const features::RangeQuery& rows,
                                        const features::Moments& whole, uint64_t rank) {
  QuantileSearch search(rows.subject, std::nullopt, whole, 0);
  search.range_.where = rows.where;
  search.rank_ = rank;
  return search;
}

bool QuantileSearch::is_reached(const features::WeightedCount& mass) const {
  if (rank_) return mass.count >= *rank_;
  if (mass.count == 0) return false;
  // numpy's index, in its own arithmetic.
  if (!range_.weight)
    return static_cast<double>(mass.count - 1) >= static_cast<double>(whole_.count) * level_ - 1;
  return mass.weight.approximate() >= whole_.weight.approximate() * level_ * (1 - 1e-9) &&
         share(mass.weight, whole_.weight) >= level_;
}

void QuantileSearch::learn(const features::RangeCounts& answer) {
  if (!exists_ || answer.query.subject != range_.subject || answer.query.weight != range_.weight ||
      answer.query.where != range_.where)
    return;
  features::WeightedCount mass = answer.below;
  if (is_reached(mass)) {
    range_.hi = std::min(range_.hi, answer.query.lo - 1);
    return;
  }
  const std::vector<features::Cell> cells = answer.in_order();
  for (size_t c = 0; c < cells.size(); ++c) {
    mass.add(cells[c].mass);
    if (!is_reached(mass)) continue;
    range_.lo = std::max(range_.lo, cells[c].lo);
    range_.hi = std::min(range_.hi, cells[c].hi);
    if (cells[c].lo == cells[c].hi)
      counts_ = {mass.count - cells[c].mass.count, cells[c].mass.count};
    return measure_density(cells, c);
  }
  range_.lo = std::max(range_.lo, answer.query.hi + 1);
}

void QuantileSearch::measure_density(const std::vector<features::Cell>& cells, size_t target) {
  const double wanted = values_wanted(whole_.count);
  size_t first = target;
  size_t last = target;
  auto count = static_cast<double>(cells[target].mass.count);
  while (count < wanted && last - first + 1 < cells.size()) {
    if (first > 0) count += static_cast<double>(cells[--first].mass.count);
    if (last + 1 < cells.size()) count += static_cast<double>(cells[++last].mass.count);
  }
  // A later, finer answer replaces the estimate, unless it holds too few values.
  if (half_width_ && count < wanted / 8) return;
  half_width_ = (value_of(cells[last].hi) - value_of(cells[first].lo)) / 2 * (wanted / count);
}

std::optional<features::RangeQuery> QuantileSearch::query() const {
  return exists_ && (range_.lo < range_.hi || (rank_ && !counts_)) ? std::optional(range_)
                                                                   : std::nullopt;
}

double QuantileSearch::value() const { return exists_ ? value_of(range_.lo) : NAN; }

std::pair<features::Key, features::Key> QuantileSearch::window(
    std::optional<double> previous) const {
  const double centre = exists_ ? value() : 0;
  double half = half_width_.value_or(0);
  // Widen the window for the same drift again, but at most fourfold, in case it was a single jump.
  if (previous) half = std::fmin(std::fmax(half, 1.5 * std::abs(centre - *previous)), 4 * half);
  if (!std::isfinite(half) || half == 0) return {key_of(centre), key_of(centre)};
  return {key_of(centre - half), key_of(centre + half)};
}

}  // namespace jitstager::specializer
