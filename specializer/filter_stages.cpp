#include "specializer/filter_stages.hpp"

#include <algorithm>
#include <numeric>

namespace jitstager::specializer {
namespace {

/// What packing adds for each record that goes on to a later stage, and for each record of the
/// block.
constexpr double packing_seconds = 3e-9;
constexpr double staging_seconds = 1e-9;

}  // namespace

std::vector<uint32_t> best_stages(std::span<const wire::TestCost> tests) {
  // The best order is by the time that a test takes to decide one record.
  std::vector<size_t> order(std::min(tests.size(), wire::max_filter_tests));
  std::iota(order.begin(), order.end(), 0);
  std::ranges::sort(order, {}, [tests](size_t t) {
    return std::pair(tests[t].seconds / std::max(1 - tests[t].undecided, 1e-6), t);
  });
  std::vector<uint32_t> stages{0};
  double undecided = 1;  // Of the records that enter the last stage.
  for (const size_t t : order) {
    if ((1 - undecided) * tests[t].seconds > undecided * packing_seconds + staging_seconds) {
      stages.push_back(0);
      undecided = 1;
    }
    stages.back() |= 1U << t;
    undecided *= tests[t].undecided;
  }
  return stages.size() > 1 ? stages : std::vector<uint32_t>();
}

double expected_seconds(std::span<const wire::TestCost> tests,
                        const std::vector<uint32_t>& stages) {
  double seconds = stages.empty() ? 0 : staging_seconds - packing_seconds;
  double undecided = 1;
  for (const uint32_t stage : stages.empty() ? std::vector{~0U} : stages) {
    const double entering = undecided;
    if (!stages.empty()) seconds += entering * packing_seconds;
    for (size_t t = 0; t < std::min(tests.size(), wire::max_filter_tests); ++t) {
      if ((stage >> t & 1) == 0) continue;
      seconds += entering * tests[t].seconds;
      undecided *= tests[t].undecided;
    }
  }
  return seconds;
}

}  // namespace jitstager::specializer
