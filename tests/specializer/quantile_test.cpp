#include <random>

#include "formats/features/summary.hpp"
#include "specializer/quantile_search.hpp"
#include "specializer/statistics.hpp"
#include "tests/support/workspace.hpp"

namespace jitstager::tests {
namespace {

using features::Moments;

wire::Table table_of(const std::vector<double>& values) {
  wire::Table table = wire::Table::allocate({{"value"}}, values.size());
  std::memcpy(table.columns[0], values.data(), table.bytes(0).size());
  return table;
}

/// Of every size and sign, with ties and NaNs.
std::vector<double> wild_values(std::mt19937_64& random, size_t count) {
  std::vector<double> values(count);
  const uint64_t spread = uint64_t{1} << random() % 64;
  const uint64_t base = random();
  for (double& value : values)
    value = std::bit_cast<double>(random() % 50 == 0 ? random() : base + random() % spread) + 0.0;
  return values;
}

TEST(Quantile, IsTheSortedValueForAnyBitsAndSplitWithinSevenRounds) {
  for (unsigned seed = 0; seed < 40; ++seed) {
    SCOPED_TRACE(seed);
    std::mt19937_64 random(seed);
    std::vector<double> values = wild_values(random, 20000);
    const wire::Table table = table_of(values);
    const uint64_t split = random() % table.rows;
    const double level = static_cast<double>(random() % 9) / 8;
    specializer::QuantileSearch search(0, {}, Moments::of({values}, Moments::Order::none), level);
    int rounds = 0;
    for (; search.query() && rounds < 8; ++rounds) {
      features::RangeCounts answer =
          features::RangeCounts::of(*search.query(), table.slice(0, split));
      answer.merge(
          features::RangeCounts::of(*search.query(), table.slice(split, table.rows - split)));
      search.learn(from_binary(to_binary(answer)));
    }
    std::erase_if(values, [](double value) { return std::isnan(value); });
    std::ranges::sort(values);
    EXPECT_EQ(search.value(),
              values.at(static_cast<size_t>(
                  std::max(0.0, std::ceil(level * static_cast<double>(values.size())) - 1))));
    EXPECT_LE(rounds, 7);
  }
}

TEST(Quantile, OfASteadyDistributionIsFoundInTheWindowWithoutQuestions) {
  std::mt19937_64 random(1);
  std::exponential_distribution<double> exponential;
  std::optional<features::RangeQuery> window;
  for (int step = 0; step < 10; ++step) {
    std::vector<double> values(100000);
    for (double& value : values) value = exponential(random);
    specializer::QuantileSearch search(0, {}, Moments::of({values}, Moments::Order::none), 0.99);
    if (window) {
      const features::RangeCounts answer = features::RangeCounts::of(*window, table_of(values));
      search.learn(answer);
      EXPECT_FALSE(search.query());
      EXPECT_LT(answer.keys.size(), values.size() / 50);
    }
    while (search.query())
      search.learn(features::RangeCounts::of(*search.query(), table_of(values)));
    const auto [lo, hi] = search.window({});
    window = {0, {}, lo, hi, 65536};
  }
}

TEST(Statistics, AreExactWhereDoublesCancelOrOverflow) {
  const auto of = [](const std::vector<double>& values) {
    return Moments::of({values}, Moments::Order::squares);
  };
  EXPECT_EQ(specializer::sum(of({1e308, 1e308, 5e-324, -1e308, -1e308})), 5e-324);
  EXPECT_EQ(specializer::sum(of({1, 0x1p-53})), 1);
  EXPECT_EQ(specializer::sum(of({1, 0x1p-53, 1e-300})), 1 + 0x1p-52);
  EXPECT_EQ(specializer::mean(of({1e308, 1e308, NAN})), 1e308);
  EXPECT_EQ(specializer::variance(of({1e15 + 1, 1e15 + 2, 1e15 + 3, 1e15 + 4})), 1.25);
  EXPECT_EQ(specializer::stddev(of({-1e300, 1e300})), 1e300);
  EXPECT_EQ(specializer::sum(of({1, -HUGE_VAL})), -HUGE_VAL);
  EXPECT_TRUE(std::isnan(specializer::sum(of({HUGE_VAL, -HUGE_VAL}))));
  EXPECT_EQ(specializer::sum(of({})), 0);
  EXPECT_TRUE(std::isnan(specializer::mean(of({NAN}))));
}

TEST(Statistics, SurviveMoreTermsThanADigitOrABinHolds) {
  const double widest = 0x1.fffffffffffffp0;
  Moments moments = Moments::of({std::vector<double>(3 << 20, widest)}, Moments::Order::squares);
  for (int doubling = 0; doubling < 40; ++doubling) moments.merge(Moments(moments));
  EXPECT_EQ(specializer::mean(moments), widest);
  EXPECT_EQ(specializer::variance(moments), 0);
}

TEST(Tag, BinsOfAnySplitJoinIntoThoseOfTheWhole) {
  for (unsigned seed = 0; seed < 200; ++seed) {
    SCOPED_TRACE(seed);
    std::mt19937_64 random(seed);
    const wire::Table table = table_of(wild_values(random, 30));
    const uint64_t split = random() % table.rows;
    const features::Tag whole = features::Tag::of(table, "value", 0);
    const features::Tag part = features::Tag::of(table.slice(0, split), "value", 0);
    const features::Bins joined =
        part.bins.with(features::Tag::of(table.slice(split, table.rows - split), "value", 1).bins);
    ASSERT_EQ(std::tuple(joined.exponent, joined.first, joined.last),
              std::tuple(whole.bins.exponent, whole.bins.first, whole.bins.last));
    for (size_t row = 0; row < part.bin_of_row.size(); ++row) {
      const char bin = part.bin_of_row[row];
      ASSERT_EQ(bin == features::Tag::no_bin, !std::isfinite(table.number(0, row)));
      if (bin != features::Tag::no_bin)
        EXPECT_EQ(joined.holding(part.bins, bin), whole.bin_of_row.at(row));
    }
  }
}

TEST(Sites, PastTheLimitAreTooManyHoweverTheyAreSplit) {
  features::Sites sites{features::max_sites, std::vector<wire::Vector3>(features::max_sites)};
  EXPECT_FALSE(sites.are_too_many());
  sites.add({1, 2, 3}, {});
  EXPECT_TRUE(sites.are_too_many());
  EXPECT_TRUE(sites.points.empty());
}

}  // namespace
}  // namespace jitstager::tests
