#include "formats/features/tag.hpp"

#include <algorithm>

namespace jitstager::features {
namespace {

int64_t coarsen(int64_t bin, int32_t by) { return bin >> std::min(by, 63); }

int64_t bin_of(double value, double per_width) {
  const auto bin = static_cast<int64_t>(std::floor(value * per_width));
  return value < 0 ? std::min<int64_t>(bin, -1) : bin;  // The product may underflow to -0.0.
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
  std::vector<double> values(table.rows);
  double least = HUGE_VAL;
  double most = -HUGE_VAL;
  for (uint64_t row = 0; row < table.rows; ++row) {
    values[row] = table.number(c, row) + 0.0;
    if (!std::isfinite(values[row])) continue;
    least = std::min(least, values[row]);
    most = std::max(most, values[row]);
  }
  Tag tag{column, rank, table.rows, Moments::of({values}, Moments::Order::squares)};
  if (least > most) return tag;

  const bool is_whole = !is_float(table.schema[c].type);
  tag.bins = around(least, is_whole).with(around(most, is_whole));
  const double per_width = std::ldexp(1, -tag.bins.exponent);
  std::vector<std::vector<uint64_t>> rows(tag.bins.size());
  for (uint64_t row = 0; row < table.rows; ++row) {
    if (std::isfinite(values[row]))
      rows.at(bin_of(values[row], per_width) - tag.bins.first).push_back(row);
  }
  for (const std::vector<uint64_t>& in_bin : rows) tag.members.emplace_back(in_bin);
  return tag;
}

}  // namespace jitstager::features
