// Range queries, with which the stagers find an exact quantile. A query asks how the values of one
// subject (a summarised column or function) are spread over a range. The answers of different
// blocks merge, and each round either narrows the range a thousandfold or ends the search.
#pragma once

#include "formats/features/moments.hpp"
#include "formats/wire/data/table.hpp"

namespace jitstager::features {

struct RangeQuery {
  /// The subject's column in a block's table of summarised values.
  uint32_t subject = 0;
  std::optional<uint32_t> weight;  ///< The column of weights, if there is one.
  Key lo = 0;
  Key hi = 0;
  uint32_t most_listed = 0;  ///< If the range has more values, they are counted and not listed.
  /// Only the rows in which these columns have these values count. It goes with no weights.
  std::vector<std::pair<uint32_t, double>> where;
};

/// How many values there are, and their total weight.
struct WeightedCount {
  uint64_t count = 0;
  ExactSum weight;  ///< Zero if the query has no weights.

  void add(const WeightedCount& other) {
    count += other.count;
    weight.add(other.weight);
  }
};

/// The values that lie in one part of a query's range.
struct Cell {
  Key lo = UINT64_MAX;  ///< The least and greatest of its values.
  Key hi = 0;
  WeightedCount mass;
};

/// The answer to a query. It either lists the range's values in `keys` and `weights`, or counts
/// them in `cells`.
struct RangeCounts {
  RangeQuery query;
  /// The values that are below the range.
  WeightedCount below;
  std::vector<Key> keys;  ///< The values in the range, in any order.
  std::vector<double> weights;
  std::vector<Cell> cells;  ///< The cells that are not empty, in ascending order.

  /// Answers the query for one block, given the table of its summarised values.
  static RangeCounts of(const RangeQuery& query, const wire::Table& subjects);
  void merge(const RangeCounts& other);
  /// The cells in ascending order. If the values are listed, each distinct one becomes a cell.
  std::vector<Cell> in_order() const;
  uint64_t payload_bytes() const;
};

using RangeQueries = std::vector<RangeQuery>;
using RangeCountsList = std::vector<RangeCounts>;

Sample sample_of(const wire::Table& subjects, uint32_t subject, std::optional<uint32_t> weight);

RangeCountsList answer(const RangeQueries& queries, const wire::Table& subjects);
/// Merges the answers one by one. Either list may be empty, for blocks that have no subjects.
void merge(RangeCountsList& answers, const RangeCountsList& more);
uint64_t payload_bytes(const RangeCountsList& answers);

JITSTAGER_DECLARE_JSON(RangeQuery);
JITSTAGER_DECLARE_JSON(RangeCounts);

}  // namespace jitstager::features
