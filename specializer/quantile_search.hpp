// Finds an exact quantile, as numpy's `inverted_cdf` defines it, from counts in ever finer ranges.
#pragma once

#include "formats/features/range_query.hpp"

namespace jitstager::specializer {

/// Detects a quantile that has gone stale. `value` is an earlier step's quantile at `level`.
/// Returns its actual level among this step's values, if the share on either side of it is off by
/// more than a factor of three and chance cannot explain that. `answers` come from the step's
/// summary, and one of them must cover the value.
std::optional<double> level_if_far_off(double value, double level, uint32_t subject,
                                       const features::Moments& whole,
                                       const features::RangeCountsList& answers);

class QuantileSearch {
 public:
  /// `whole` holds the moments of the subject's values over the whole step.
  QuantileSearch(uint32_t subject, std::optional<uint32_t> weight, const features::Moments& whole,
                 double level);

  /// Finds the value that is `rank`th from below, counted from 1, among the rows that `rows` asks
  /// for.
  static QuantileSearch for_rank(const features::RangeQuery& rows, const features::Moments& whole,
                                 uint64_t rank);
  /// For such a search, once it has ended: how many values are below its value, and how many equal
  /// it.
  std::optional<std::pair<uint64_t, uint64_t>> counts() const { return counts_; }

  /// Narrows the search with an answer that is merged over all blocks. It may be the answer to any
  /// query, not only to this search's own.
  void learn(const features::RangeCounts& answer);
  /// The next query to ask, or nullopt once the quantile is known.
  std::optional<features::RangeQuery> query() const;
  /// NaN if there are no values, or the level is not from 0 to 1.
  double value() const;

  /// A range that should hold the next step's quantile and about 1% of its values. `previous` is
  /// the step before's quantile, which shows how fast it drifts.
  std::pair<features::Key, features::Key> window(std::optional<double> previous) const;

 private:
  bool is_reached(const features::WeightedCount& mass) const;
  void measure_density(const std::vector<features::Cell>& cells, size_t target);

  features::RangeQuery range_;
  features::Moments whole_;
  double level_;
  bool exists_;
  std::optional<double> half_width_;
  std::optional<uint64_t> rank_;
  std::optional<std::pair<uint64_t, uint64_t>> counts_;
};

}  // namespace jitstager::specializer
