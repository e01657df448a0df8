// Finds an exact quantile, as numpy's `inverted_cdf` defines it, from counts in ever finer ranges.
#pragma once

#include "formats/features/range_query.hpp"

namespace jitstager::specializer {

/// `value` is an earlier step's quantile at `level`. Returns its level among this step's values, if
/// the share on either side of it is more than three times too large or too small, and chance
/// cannot explain that. `answers` are those of the step's summary, one of which covers the value.
std::optional<double> level_if_far_off(double value, double level, uint32_t subject,
                                       const features::Moments& whole,
                                       const features::RangeCountsList& answers);

class QuantileSearch {
 public:
  /// `whole` is of the subject's values in the whole step.
  QuantileSearch(uint32_t subject, std::optional<uint32_t> weight, const features::Moments& whole,
                 double level);

  /// Takes what it can from an answer of all blocks, whoever asked for it.
  void learn(const features::RangeCounts& answer);
  /// What to ask next; nothing once the quantile is known.
  std::optional<features::RangeQuery> query() const;
  /// NaN if there are no values, or the level is not from 0 to 1.
  double value() const;

  /// A range that should hold the next step's quantile and about 1% of its values. `previous` is
  /// the step before's quantile, which shows how fast it drifts.
  std::pair<features::Key, features::Key> window(std::optional<double> previous) const;

 private:
  bool is_reached(const features::Mass& mass) const;
  void measure_density(const std::vector<features::Cell>& cells, size_t target);

  features::RangeQuery range_;
  features::Moments whole_;
  double level_;
  bool exists_;
  std::optional<double> half_width_;
};

}  // namespace jitstager::specializer
