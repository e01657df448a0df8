// Finds where to cut a step's records so that exactly a given number lie above the cut.
//
// Records are ordered by their value, descending, and then by a 64-bit key of their own, ascending.
// Range queries work on doubles, so the key lies in two columns of 32 bits each. They are searched
// only if the cut falls among equal values.
#pragma once

#include <array>

#include "specializer/quantile_search.hpp"

namespace jitstager::specializer {

class TopSearch {
 public:
  /// `whole` has the subject's moments without weights. The key's high half is in the column
  /// `order`, and its low half in the next.
  TopSearch(uint32_t subject, uint32_t order, const features::Moments& whole, double fraction);

  /// As in QuantileSearch.
  void learn(const features::RangeCounts& answer);
  std::optional<features::RangeQuery> query() const;
  std::pair<features::Key, features::Key> window(std::optional<double> previous) const {
    return searches_[0].window(previous);
  }

  /// The value and the key's two halves of the last record that is in the top. The value is NaN if
  /// none is, and a half is infinite if it does not matter.
  std::array<double, 3> cut() const;

 private:
  void search_ties();

  uint32_t order_;
  uint64_t count_;
  uint64_t wanted_;  ///< How many are yet to be taken from those that the last search looks at.
  features::RangeQuery next_;
  std::vector<QuantileSearch> searches_;
  bool is_done_ = false;
};

}  // namespace jitstager::specializer
