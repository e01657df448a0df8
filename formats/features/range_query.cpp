#include "formats/features/range_query.hpp"

#include <algorithm>

#include "formats/posix/error.hpp"

namespace jitstager::features {
namespace {

constexpr int cell_bits = 10;

/// Counts a query's values in up to 1,024 cells. Cells are equal ranges of keys, not of values, so
/// no outlier can slow the search: seven rounds tell any two doubles apart.
class Grid {
 public:
  explicit Grid(const RangeQuery& query)
      : query_(query),
        shift_(std::max(0, static_cast<int>(std::bit_width(query.hi - query.lo)) - cell_bits)),
        cells_(1 << cell_bits) {}

  void add(Key key, double weight) {
    Cell& cell = widen(key, key);
    ++cell.mass.count;
    if (query_.weight) cell.mass.weight.add(weight);
  }

  void add(const RangeCounts& answer) {
    for (size_t i = 0; i < answer.keys.size(); ++i)
      add(answer.keys[i], query_.weight ? answer.weights.at(i) : 0);
    for (const Cell& cell : answer.cells) widen(cell.lo, cell.hi).mass.add(cell.mass);
  }

  void replace_values_of(RangeCounts& answer) {
    std::erase_if(cells_, [](const Cell& cell) { return cell.mass.count == 0; });
    answer = {query_, answer.below, {}, {}, std::move(cells_)};
  }

 private:
  Cell& widen(Key lo, Key hi) {
    Cell& cell = cells_.at((lo - query_.lo) >> shift_);
    cell.lo = std::min(cell.lo, lo);
    cell.hi = std::max(cell.hi, hi);
    return cell;
  }

  RangeQuery query_;
  int shift_;
  std::vector<Cell> cells_;
};

WeightedCount count_below(const Sample& sample, Key lo) {
  if (sample.weights.empty()) {
    return {static_cast<uint64_t>(std::ranges::count_if(
        sample.values, [limit = value_of(lo)](double value) { return value < limit; }))};
  }
  WeightedCount mass;
  BinnedSum weight(1);  // Terms of only 53 bits cannot overflow a bin.
  for (size_t i = 0; i < sample.values.size(); ++i) {
    if (std::isnan(sample.values[i]) || key_of(sample.values[i]) >= lo || sample.weights[i] == 0)
      continue;
    const Dyadic term(sample.weights[i]);
    weight.add(term.mantissa, term.exponent);
    ++mass.count;
  }
  weight.empty_into(mass.weight);
  return mass;
}

}  // namespace

JITSTAGER_DEFINE_JSON(RangeQuery, subject, weight, lo, hi, most_listed, where)
JITSTAGER_DEFINE_JSON(WeightedCount, count, weight)

// An answer has up to a thousand cells, so each is encoded as an array, without member names.
void to_json(Json& encoded, const Cell& cell) {
  encoded = {cell.lo, cell.hi, cell.mass.count};
  if (!cell.mass.weight.digits.empty()) encoded.emplace_back(cell.mass.weight);
}
void from_json(const Json& encoded, Cell& cell) {
  cell = {encoded.at(0), encoded.at(1), {encoded.at(2)}};
  if (encoded.size() > 3) cell.mass.weight = encoded[3];
}

JITSTAGER_DEFINE_JSON_WITH_KEY(RangeCounts, query, "probe", below, keys, weights, cells)

Sample sample_of(const wire::Table& subjects, uint32_t subject, std::optional<uint32_t> weight) {
  const auto column = [&subjects](uint32_t c) {
    if (subjects.schema.at(c).type != wire::Type::f64) throw Error("a subject is not of doubles");
    return std::span(reinterpret_cast<const double*>(subjects.columns[c]), subjects.rows);
  };
  return {column(subject), weight ? column(*weight) : std::span<const double>()};
}

RangeCounts RangeCounts::of(const RangeQuery& query, const wire::Table& subjects) {
  Sample sample = sample_of(subjects, query.subject, query.weight);
  std::vector<double> chosen;
  for (size_t row = 0; !query.where.empty() && row < subjects.rows; ++row) {
    const auto holds = [&](const auto& test) {
      return subjects.values<double>(test.first)[row] == test.second;
    };
    if (std::ranges::all_of(query.where, holds)) chosen.push_back(sample.values[row]);
  }
  if (!query.where.empty()) sample = {chosen};
  RangeCounts answer{query, count_below(sample, query.lo)};
  std::optional<Grid> grid;
  const Key lo = query.lo;
  const Key width = query.hi - query.lo;
  for (size_t i = 0; i < sample.values.size(); ++i) {
    const Key key = key_of(sample.values[i]);
    if (key - lo > width) continue;
    const double weight = query.weight ? sample.weights[i] : 1;
    if (weight == 0) continue;
    if (!grid && answer.keys.size() >= query.most_listed) grid.emplace(query).add(answer);
    if (grid) {
      grid->add(key, weight);
      continue;
    }
    answer.keys.push_back(key);
    if (query.weight) answer.weights.push_back(weight);
  }
  if (grid) grid->replace_values_of(answer);
  return answer;
}

void RangeCounts::merge(const RangeCounts& other) {
  below.add(other.below);
  if (cells.empty() && other.cells.empty() &&
      keys.size() + other.keys.size() <= query.most_listed) {
    keys.insert(keys.end(), other.keys.begin(), other.keys.end());
    weights.insert(weights.end(), other.weights.begin(), other.weights.end());
    return;
  }
  Grid grid(query);
  grid.add(*this);
  grid.add(other);
  grid.replace_values_of(*this);
}

std::vector<Cell> RangeCounts::in_order() const {
  if (keys.empty()) return cells;
  std::vector<std::pair<Key, double>> sorted(keys.size());
  for (size_t i = 0; i < keys.size(); ++i) sorted[i] = {keys[i], query.weight ? weights.at(i) : 0};
  std::ranges::sort(sorted, {}, &std::pair<Key, double>::first);
  std::vector<Cell> singles;
  singles.reserve(sorted.size());
  for (const auto& [key, weight] : sorted) {
    if (singles.empty() || singles.back().lo != key) singles.push_back({key, key});
    ++singles.back().mass.count;
    if (query.weight) singles.back().mass.weight.add(weight);
  }
  return singles;
}

uint64_t RangeCounts::payload_bytes() const {
  return 8 * (keys.size() + weights.size() + (query.weight ? 6 : 3) * cells.size());
}

RangeCountsList answer(const RangeQueries& queries, const wire::Table& subjects) {
  RangeCountsList answers;
  for (const RangeQuery& query : queries) answers.push_back(RangeCounts::of(query, subjects));
  return answers;
}

void merge(RangeCountsList& answers, const RangeCountsList& more) {
  for (size_t i = 0; i < std::min(answers.size(), more.size()); ++i) answers[i].merge(more[i]);
  if (answers.empty()) answers = more;
}

uint64_t payload_bytes(const RangeCountsList& answers) {
  uint64_t bytes = 0;
  for (const RangeCounts& one : answers) bytes += one.payload_bytes();
  return bytes;
}

}  // namespace jitstager::features
