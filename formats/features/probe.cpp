#include "formats/features/probe.hpp"

#include <algorithm>

#include "formats/posix/error.hpp"

namespace jitstager::features {
namespace {

constexpr int cell_bits = 10;

/// Cells are equal ranges of keys, not of values, so that no outlier can slow the search: seven
/// rounds tell any two doubles apart.
class Grid {
 public:
  explicit Grid(const Probe& probe)
      : probe_(probe),
        shift_(std::max(0, static_cast<int>(std::bit_width(probe.hi - probe.lo)) - cell_bits)),
        cells_(1 << cell_bits) {}

  void add(Key key, double weight) {
    Cell& cell = widen(key, key);
    ++cell.mass.count;
    if (probe_.weight) cell.mass.weight.add(weight);
  }

  void add(const Answer& answer) {
    for (size_t i = 0; i < answer.keys.size(); ++i)
      add(answer.keys[i], probe_.weight ? answer.weights.at(i) : 0);
    for (const Cell& cell : answer.cells) widen(cell.lo, cell.hi).mass.add(cell.mass);
  }

  void replace_values_of(Answer& answer) {
    std::erase_if(cells_, [](const Cell& cell) { return cell.mass.count == 0; });
    answer = {probe_, answer.below, {}, {}, std::move(cells_)};
  }

 private:
  Cell& widen(Key lo, Key hi) {
    Cell& cell = cells_.at((lo - probe_.lo) >> shift_);
    cell.lo = std::min(cell.lo, lo);
    cell.hi = std::max(cell.hi, hi);
    return cell;
  }

  Probe probe_;
  int shift_;
  std::vector<Cell> cells_;
};

Mass mass_below(const Sample& sample, Key lo) {
  if (sample.weights.empty()) {
    return {static_cast<uint64_t>(std::ranges::count_if(
        sample.values, [limit = value_of(lo)](double value) { return value < limit; }))};
  }
  Mass mass;
  BinnedSum weight(1);  // A single mantissa leaves a bin room for any number of terms.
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

JITSTAGER_DEFINE_JSON(Probe, subject, weight, lo, hi, most_listed)
JITSTAGER_DEFINE_JSON(Mass, count, weight)

// There are up to a thousand in an answer, so they go without names.
void to_json(Json& encoded, const Cell& cell) {
  encoded = {cell.lo, cell.hi, cell.mass.count};
  if (!cell.mass.weight.digits.empty()) encoded.emplace_back(cell.mass.weight);
}
void from_json(const Json& encoded, Cell& cell) {
  cell = {encoded.at(0), encoded.at(1), {encoded.at(2)}};
  if (encoded.size() > 3) cell.mass.weight = encoded[3];
}

JITSTAGER_DEFINE_JSON(Answer, probe, below, keys, weights, cells)

Sample sample_of(const wire::Table& subjects, uint32_t subject, std::optional<uint32_t> weight) {
  const auto column = [&subjects](uint32_t c) {
    if (subjects.schema.at(c).type != wire::Type::f64) throw Error("a subject is not of doubles");
    return std::span(reinterpret_cast<const double*>(subjects.columns[c]), subjects.rows);
  };
  return {column(subject), weight ? column(*weight) : std::span<const double>()};
}

Answer Answer::of(const Probe& probe, const wire::Table& subjects) {
  const Sample sample = sample_of(subjects, probe.subject, probe.weight);
  Answer answer{probe, mass_below(sample, probe.lo)};
  std::optional<Grid> grid;
  const Key lo = probe.lo;
  const Key width = probe.hi - probe.lo;
  for (size_t i = 0; i < sample.values.size(); ++i) {
    const Key key = key_of(sample.values[i]);
    if (key - lo > width) continue;
    const double weight = probe.weight ? sample.weights[i] : 1;
    if (weight == 0) continue;
    if (!grid && answer.keys.size() >= probe.most_listed) grid.emplace(probe).add(answer);
    if (grid) {
      grid->add(key, weight);
      continue;
    }
    answer.keys.push_back(key);
    if (probe.weight) answer.weights.push_back(weight);
  }
  if (grid) grid->replace_values_of(answer);
  return answer;
}

void Answer::merge(const Answer& other) {
  below.add(other.below);
  if (cells.empty() && other.cells.empty() &&
      keys.size() + other.keys.size() <= probe.most_listed) {
    keys.insert(keys.end(), other.keys.begin(), other.keys.end());
    weights.insert(weights.end(), other.weights.begin(), other.weights.end());
    return;
  }
  Grid grid(probe);
  grid.add(*this);
  grid.add(other);
  grid.replace_values_of(*this);
}

std::vector<Cell> Answer::in_order() const {
  if (keys.empty()) return cells;
  std::vector<std::pair<Key, double>> sorted(keys.size());
  for (size_t i = 0; i < keys.size(); ++i) sorted[i] = {keys[i], probe.weight ? weights.at(i) : 0};
  std::ranges::sort(sorted, {}, &std::pair<Key, double>::first);
  std::vector<Cell> singles;
  singles.reserve(sorted.size());
  for (const auto& [key, weight] : sorted) {
    if (singles.empty() || singles.back().lo != key) singles.push_back({key, key});
    ++singles.back().mass.count;
    if (probe.weight) singles.back().mass.weight.add(weight);
  }
  return singles;
}

uint64_t Answer::payload_bytes() const {
  return 8 * (keys.size() + weights.size() + (probe.weight ? 6 : 3) * cells.size());
}

Answers answer(const Probes& probes, const wire::Table& subjects) {
  Answers answers;
  for (const Probe& probe : probes) answers.push_back(Answer::of(probe, subjects));
  return answers;
}

void merge(Answers& answers, const Answers& more) {
  for (size_t i = 0; i < std::min(answers.size(), more.size()); ++i) answers[i].merge(more[i]);
  if (answers.empty()) answers = more;
}

uint64_t payload_bytes(const Answers& answers) {
  uint64_t bytes = 0;
  for (const Answer& one : answers) bytes += one.payload_bytes();
  return bytes;
}

}  // namespace jitstager::features
