#include "formats/features/tag.hpp"

#include <algorithm>
#include <numeric>

namespace jitstager::features {
namespace {

int64_t coarsen(int64_t bin, int32_t by) { return bin >> std::min(by, 63); }

constexpr uint64_t tagged_run_size = 2048;

/// Adding zero makes -0.0 into 0.0, as a Sample needs.
void read_numbers(const wire::Table& table, size_t column, uint64_t first, std::span<double> into) {
  visit_type(table.schema[column].type, [&]<class Value>(Value) {
    if constexpr (std::is_arithmetic_v<Value>) {
      for (size_t i = 0; i < into.size(); ++i)
        into[i] = static_cast<double>(table.at<Value>(column, first + i)) + 0.0;
    } else {
      std::ranges::fill(into, NAN);
    }
  });
}

int64_t bin_of(double value, double per_width) {
  // This is floor(), which a build for any x86-64 would have to call.
  const double scaled = value * per_width;
  const auto truncated = static_cast<int64_t>(scaled);
  const int64_t bin = truncated - (scaled < static_cast<double>(truncated) ? 1 : 0);
  return value < 0 ? std::min<int64_t>(bin, -1) : bin;  // The product may underflow to -0.0.
}

template <class Row>
std::vector<IdSet> rows_by_bin(std::span<const uint8_t> bins, size_t count) {
  std::array<uint64_t, 256> next{};
  for (const uint8_t bin : bins) ++next[bin];
  std::exclusive_scan(next.begin(), next.end(), next.begin(), uint64_t{0});
  const std::array starts = next;
  std::vector<Row> rows(bins.size());
  for (uint64_t row = 0; row < bins.size(); ++row) rows[next[bins[row]]++] = static_cast<Row>(row);
  std::vector<IdSet> members;
  members.reserve(count);
  for (size_t bin = 0; bin < count; ++bin)
    members.emplace_back(std::span<const Row>(rows).subspan(starts[bin], next[bin] - starts[bin]));
  return members;
}

Bins around(double value, bool is_whole) {
  const int32_t exponent = std::max(Dyadic(value).exponent, is_whole ? 0 : -1022);
  const int64_t bin = bin_of(value, std::ldexp(1, -exponent));
  return {exponent, bin, bin};
}

}  // namespace

JITSTAGER_DEFINE_JSON(Bins, exponent, first, last)
JITSTAGER_DEFINE_JSON(Tag, column, rank, rows, moments, bins, members)

Bins Bins::with(const Bins& other) const {
  if (size() == 0 || other.size() == 0) return size() == 0 ? other : *this;
  const int32_t common = std::max(exponent, other.exponent);
  Bins both{
      common,
      std::min(coarsen(first, common - exponent), coarsen(other.first, common - other.exponent)),
      std::max(coarsen(last, common - exponent), coarsen(other.last, common - other.exponent))};
  while (both.last - both.first >= most)
    both = {both.exponent + 1, both.first >> 1, both.last >> 1};
  return both;
}

size_t Bins::holding(const Bins& finer, size_t bin) const {
  return coarsen(finer.first + static_cast<int64_t>(bin), exponent - finer.exponent) - first;
}

Tag Tag::of(const wire::Table& table, const std::string& column, uint32_t rank) {
  const size_t c = find_column(table.schema, column).value();
  // The column is read twice, a run at a time, which is cheaper than the pages for a copy of it.
  std::vector<double> run;
  const auto for_each_run = [&](const auto& take) {
    for (uint64_t first = 0; first < table.rows; first += tagged_run_size) {
      run.resize(std::min(tagged_run_size, table.rows - first));
      read_numbers(table, c, first, run);
      take(first);
    }
  };
  Tag tag{column, rank, table.rows};
  double least = HUGE_VAL;
  double most = -HUGE_VAL;
  for_each_run([&](uint64_t /*first*/) {
    const Moments own = Moments::of({run}, Moments::Order::squares);
    tag.moments.merge(own);
    const std::array extremes{value_of(own.least), value_of(own.most)};
    const bool is_finite =
        own.count > 0 && std::isfinite(extremes[0]) && std::isfinite(extremes[1]);
    for (const double value : is_finite ? std::span<const double>(extremes) : run) {
      if (!std::isfinite(value)) continue;
      least = std::min(least, value);
      most = std::max(most, value);
    }
  });
  if (least > most) return tag;

  const bool is_whole = !is_float(table.schema[c].type);
  tag.bins = around(least, is_whole).with(around(most, is_whole));
  const double per_width = std::ldexp(1, -tag.bins.exponent);
  // Each row's bin, or one more than the last for a value that is not finite.
  std::vector<uint8_t> bins(table.rows);
  const size_t count = tag.bins.size();
  for_each_run([&](uint64_t first) {
    for (size_t i = 0; i < run.size(); ++i)
      bins[first + i] = static_cast<uint8_t>(
          std::isfinite(run[i]) ? bin_of(run[i], per_width) - tag.bins.first : count);
  });
  tag.members = table.rows <= UINT32_MAX ? rows_by_bin<uint32_t>(bins, count)
                                         : rows_by_bin<uint64_t>(bins, count);
  return tag;
}

}  // namespace jitstager::features
