#include "stager/transform/context.hpp"

#include <fmt/format.h>

#include <cmath>

#include "formats/posix/error.hpp"

namespace jitstager::stager {

void TransformContext::require_memory(const std::string& what, double bytes) const {
  const double most = std::ranges::max(communicator.all_gather(bytes));
  if (most <= memory()) return;
  throw TransformFailure(fmt::format("{} needs --stager-memory {:.0f}MiB, or more stagers", what,
                                     std::ceil(2 * most / (1 << 20))));
}

std::vector<double> numbers_of(const wire::Table& table, const std::string& column) {
  const size_t c = find_column(table.schema, column).value();
  std::vector<double> numbers(table.rows);
  visit_type(table.schema[c].type, [&]<class Value>(Value) {
    if constexpr (std::is_arithmetic_v<Value>) {
      for (uint64_t row = 0; row < table.rows; ++row)
        numbers[row] = static_cast<double>(table.at<Value>(c, row));
    }
  });
  return numbers;
}

std::pair<double, double> global_range(Communicator& communicator, std::span<const double> values) {
  std::pair range(HUGE_VAL, -HUGE_VAL);
  for (const double value : values) {
    if (std::isfinite(value)) range = {std::min(range.first, value), std::max(range.second, value)};
  }
  for (const auto& [least, most] : communicator.all_gather(range))
    range = {std::min(range.first, least), std::max(range.second, most)};
  return {range.first + 0.0, range.second + 0.0};
}

}  // namespace jitstager::stager
