#include "formats/features/tag.hpp"

#include <algorithm>

#include "formats/posix/cpu.hpp"

namespace jitstager::features {
namespace {

int64_t coarsen(int64_t bin, int32_t by) { return bin >> std::min(by, 63); }

constexpr uint64_t tagged_run_size = 2048;

/// Adding zero makes -0.0 into 0.0, as a Sample needs.
template <class Value>
JITSTAGER_INLINE void widen(const char* from, size_t count, double* __restrict into) {
  for (size_t i = 0; i < count; ++i) {
    Value value;
    std::memcpy(&value, from + i * sizeof value, sizeof value);
    into[i] = static_cast<double>(value) + 0.0;
  }
}

void read_numbers(const wire::Table& table, size_t column, uint64_t first, std::span<double> into) {
  visit_type(table.schema[column].type, [&]<class Value>(Value) {
    if constexpr (std::is_arithmetic_v<Value>) {
      const char* from = table.columns[column] + first * sizeof(Value);
      posix::with_newest_instructions([&] { widen<Value>(from, into.size(), into.data()); });
    } else {
      std::ranges::fill(into, NAN);
    }
  });
}

/// Reading a column a run at a time is cheaper than the pages for a copy of it.
template <class Take>
void for_each_run(const wire::Table& table, size_t column, const Take& take) {
  std::vector<double> run;
  for (uint64_t first = 0; first < table.rows; first += tagged_run_size) {
    run.resize(std::min(tagged_run_size, table.rows - first));
    read_numbers(table, column, first, run);
    take(first, run);
  }
}

/// Returns a whole number whose size is below 2^53.
JITSTAGER_INLINE double bin_of(double value, double per_width) {
  const double bin = std::floor(value * per_width);
  return value < 0 && bin == 0 ? -1 : bin;  // The product may underflow to -0.0.
}

JITSTAGER_INLINE void find_bins(std::span<const double> values, const Bins& bins,
                                char* __restrict into) {
  const double per_width = std::ldexp(1, -bins.exponent);
  const auto first = static_cast<double>(bins.first);
  for (size_t i = 0; i < values.size(); ++i) {
    const double bin = bin_of(values[i], per_width) - first;
    into[i] =
        static_cast<char>(static_cast<int32_t>(std::abs(values[i]) < HUGE_VAL ? bin : Tag::no_bin));
  }
}

Bins around(double value, bool is_whole) {
  const int32_t exponent = std::max(Dyadic(value).exponent, is_whole ? 0 : -1022);
  const auto bin = static_cast<int64_t>(bin_of(value, std::ldexp(1, -exponent)));
  return {exponent, bin, bin};
}

}  // namespace

JITSTAGER_DEFINE_JSON(Bins, exponent, first, last)

// Old spill files also hold `members`. It is ignored, as the stager finds the bins from the values.
JITSTAGER_DEFINE_JSON(Tag, column, rank, rows, moments, bins, bin_of_row)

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
  Tag tag = without_rows(table, column, rank);
  tag.find_bins_of_rows(table);
  return tag;
}

Tag Tag::without_rows(const wire::Table& table, const std::string& column, uint32_t rank) {
  const size_t c = find_column(table.schema, column).value();
  Tag tag{column, rank, table.rows};
  double least = HUGE_VAL;
  double most = -HUGE_VAL;
  for_each_run(table, c, [&](uint64_t /*first*/, std::span<const double> run) {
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
  return tag;
}

void Tag::find_bins_of_rows(const wire::Table& table) {
  if (bins.size() == 0) return;
  bin_of_row.resize(table.rows);
  for_each_run(table, find_column(table.schema, column).value(),
               [&](uint64_t first, std::span<const double> run) {
                 posix::with_newest_instructions([&] { find_bins(run, bins, &bin_of_row[first]); });
               });
}

}  // namespace jitstager::features
