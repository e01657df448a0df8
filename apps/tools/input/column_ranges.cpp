#include "apps/tools/input/column_ranges.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>

#include "apps/cli/printing.hpp"
#include "formats/wire/data/json_numbers.hpp"

namespace jitstager::apps {
namespace {

std::string cell(const Json& value) {
  if (value.is_null()) return "-";
  if (value.is_number_float()) return fmt::format("{:.8g}", value.get<double>());
  return value.is_string() ? value.get<std::string>() : to_text(value);
}

}  // namespace

void ColumnRanges::add(const wire::Table& table, const std::vector<std::string>& names) {
  for (const std::string& name : names) {
    const size_t c = find_column(table.schema, name).value();
    const wire::Column column{name, table.schema[c].type};
    auto range = std::ranges::find(ranges_, column, &Range::column);
    if (range == ranges_.end()) range = ranges_.insert(range, {column});
    visit_type(column.type, [&]<class Value>(Value) {
      const auto value_at = [&](uint64_t row) {
        if constexpr (std::is_same_v<Value, wire::Text>) {
          return std::string(table.at<Value>(c, row).view());
        } else {
          return table.at<Value>(c, row);
        }
      };
      std::optional<decltype(value_at(0))> least;
      auto greatest = least;
      for (uint64_t row = 0; row < table.rows; ++row) {
        const auto value = value_at(row);
        if constexpr (std::is_floating_point_v<Value>) {
          range->nans += std::isnan(value) ? 1 : 0;
          if (std::isnan(value)) continue;
        }
        if (!least || value < *least) least = value;
        if (!greatest || value > *greatest) greatest = value;
      }
      if (least && (range->least.is_null() || Json(*least) < range->least)) range->least = *least;
      if (least && (range->greatest.is_null() || Json(*greatest) > range->greatest))
        range->greatest = *greatest;
    });
  }
}

Json ColumnRanges::as_json() const {
  Json columns = Json::array();
  for (const Range& range : ranges_) {
    columns.push_back({{"name", range.column.name},
                       {"type", range.column.type},
                       {"min", range.least},
                       {"max", range.greatest},
                       {"nan", range.nans}});
  }
  return with_infinities_as_text(columns);
}

std::string ColumnRanges::as_table(const std::string& heading) const {
  std::vector<std::vector<std::string>> rows = {{heading, "type", "min", "max", ""}};
  for (const Range& range : ranges_) {
    rows.push_back({range.column.name, std::string(type_name(range.column.type)), cell(range.least),
                    cell(range.greatest), range.nans > 0 ? fmt::format("{} NaN", range.nans) : ""});
  }
  return format_table(rows);
}

}  // namespace jitstager::apps
