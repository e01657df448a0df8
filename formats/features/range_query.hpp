// A question about the values of a subject that lie in a range, and its answer. Answers of
// different blocks merge, and each narrows the range that holds a quantile a thousandfold or ends
// the search.
#pragma once

#include "formats/features/moments.hpp"
#include "formats/wire/data/table.hpp"

namespace jitstager::features {

struct RangeQuery {
  uint32_t subject = 0;
  std::optional<uint32_t> weight;  ///< The column of weights, if there is one.
  Key lo = 0;
  Key hi = 0;
  uint32_t most_listed = 0;  ///< More values in the range than this are counted in cells.
};

struct Mass {
  uint64_t count = 0;
  ExactSum weight;  ///< Only where there are weights.

  void add(const Mass& other) {
    count += other.count;
    weight.add(other.weight);
  }
};

struct Cell {
  Key lo = UINT64_MAX;  ///< The least and greatest of its values.
  Key hi = 0;
  Mass mass;
};

struct RangeCounts {
  RangeQuery query;
  Mass below;
  std::vector<Key> keys;  ///< The values in the range, in any order, or else:
  std::vector<double> weights;
  std::vector<Cell> cells;  ///< Those that are not empty, ascending.

  /// `subjects` is a block's table of them.
  static RangeCounts of(const RangeQuery& query, const wire::Table& subjects);
  void merge(const RangeCounts& other);
  /// The cells, or one for each listed value, ascending.
  std::vector<Cell> in_order() const;
  uint64_t payload_bytes() const;
};

using RangeQueries = std::vector<RangeQuery>;
using RangeCountsList = std::vector<RangeCounts>;

Sample sample_of(const wire::Table& subjects, uint32_t subject, std::optional<uint32_t> weight);

RangeCountsList answer(const RangeQueries& queries, const wire::Table& subjects);
/// Either may be empty, for blocks that have no subjects.
void merge(RangeCountsList& answers, const RangeCountsList& more);
uint64_t payload_bytes(const RangeCountsList& answers);

JITSTAGER_DECLARE_JSON(RangeQuery);
JITSTAGER_DECLARE_JSON(RangeCounts);

}  // namespace jitstager::features
