#include "specializer/top_search.hpp"

namespace jitstager::specializer {

TopSearch::TopSearch(uint32_t subject, uint32_t order, const features::Moments& whole,
                     double fraction)
    : order_(order),
      count_(whole.count),
      wanted_(static_cast<uint64_t>(std::ceil(fraction * static_cast<double>(whole.count)))),
      next_{subject},
      is_done_(wanted_ == 0) {
  searches_.push_back(QuantileSearch::for_rank(next_, is_done_ ? features::Moments() : whole,
                                               count_ - wanted_ + 1));
  search_ties();
}

void TopSearch::learn(const features::RangeCounts& answer) {
  if (is_done_) return;
  searches_.back().learn(answer);
  search_ties();
}

void TopSearch::search_ties() {
  if (is_done_ || searches_.back().query()) return;
  const auto [below, equal] = searches_.back().counts().value();
  wanted_ -= searches_.size() == 1 ? count_ - below - equal : below;
  is_done_ = wanted_ == equal || searches_.size() == 3;
  if (is_done_) return;
  next_.where.emplace_back(next_.subject, searches_.back().value());
  next_.subject = order_ + searches_.size() - 1;
  searches_.push_back(QuantileSearch::for_rank(
      next_, {equal, features::key_of(0), features::key_of(UINT32_MAX)}, wanted_));
}

std::optional<features::RangeQuery> TopSearch::query() const {
  return is_done_ ? std::nullopt : searches_.back().query();
}

std::array<double, 3> TopSearch::cut() const {
  std::array<double, 3> cut{NAN, HUGE_VAL, HUGE_VAL};
  for (size_t s = 0; s < searches_.size(); ++s) cut.at(s) = searches_[s].value();
  return cut;
}

}  // namespace jitstager::specializer
