#include "formats/files/export/particle_rows.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>

#include "formats/posix/error.hpp"

namespace jitstager::files {

ParticleRows::ParticleRows(const ExportSteps& steps, std::string format)
    : format_(std::move(format)) {
  for (const ExportStep& step : steps) {
    const StepSummary& summary = step.header.summary;
    if (!find_column(step.header.schema, "id") && summary.records_out != summary.records_in) {
      throw UsageError(format_ +
                       " gives each particle a row by its id, and these steps have no id column");
    }
    std::vector<int64_t> ids = ids_of(step.load());
    std::ranges::sort(ids);
    if (const auto twice = std::ranges::adjacent_find(ids); twice != ids.end()) {
      throw Error(fmt::format("{} gives each id one row, but step {} has the id {} twice", format_,
                              summary.step, *twice));
    }
    std::vector<int64_t> merged;
    std::ranges::set_union(ids_, ids, std::back_inserter(merged));
    ids_ = std::move(merged);
  }
}

std::vector<int64_t> ParticleRows::ids_of(const wire::Table& table) const {
  std::vector<int64_t> ids(table.rows);
  const std::optional<size_t> column = find_column(table.schema, "id");
  for (uint64_t row = 0; row < table.rows; ++row) {
    ids[row] = !column ? static_cast<int64_t>(row)
                       : visit_type(table.schema[*column].type, [&]<class Value>(Value) -> int64_t {
                           if constexpr (std::is_arithmetic_v<Value>) {
                             return static_cast<int64_t>(table.at<Value>(*column, row));
                           }
                           throw UsageError(format_ + " needs ids that are numbers");
                         });
  }
  return ids;
}

std::vector<size_t> ParticleRows::places_of(const wire::Table& table) const {
  std::vector<size_t> places;
  for (const int64_t id : ids_of(table))
    places.push_back(std::ranges::lower_bound(ids_, id) - ids_.begin());
  return places;
}

wire::Table ParticleRows::padded(const wire::Table& table) const {
  const std::vector<size_t> places = places_of(table);
  wire::Table whole = wire::Table::allocate(table.schema, ids_.size());
  for (size_t c = 0; c < table.schema.size(); ++c) {
    visit_type(table.schema[c].type, [&]<class Value>(Value padding) {
      if constexpr (std::is_floating_point_v<Value>) padding = NAN;
      auto* values = reinterpret_cast<Value*>(whole.columns[c]);
      std::fill_n(values, ids_.size(), padding);
      if constexpr (std::is_arithmetic_v<Value>) {
        if (table.schema[c].name == "id")
          std::ranges::transform(ids_, values, [](int64_t id) { return static_cast<Value>(id); });
      }
      for (uint64_t row = 0; row < table.rows; ++row) values[places[row]] = table.at<Value>(c, row);
    });
  }
  return whole;
}

}  // namespace jitstager::files
