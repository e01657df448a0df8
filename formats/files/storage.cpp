#include "formats/files/storage.hpp"

#include <cmath>

namespace jitstager::files {

wire::Table round_to_precision(const wire::Table& table, const Precision& precision) {
  wire::Table result = table;
  for (const auto& [name, error] : precision) {
    const std::optional<size_t> column = find_column(table.schema, name);
    if (!column) continue;
    const double quantum = std::ldexp(1.0, std::ilogb(error) + 1);
    visit_type(table.schema[*column].type, [&]<class Value>(Value) {
      if constexpr (std::is_floating_point_v<Value>) {
        const wire::Table rounded = wire::Table::allocate({table.schema[*column]}, table.rows);
        for (uint64_t row = 0; row < table.rows; ++row) {
          const auto value = table.at<Value>(*column, row);
          const auto nearest = static_cast<Value>(std::rint(value / quantum) * quantum);
          reinterpret_cast<Value*>(rounded.columns[0])[row] =
              std::isfinite(nearest) ? nearest : value;
        }
        result.columns[*column] = rounded.columns[0];
        result.owner = result.beside(rounded).owner;
      }
    });
  }
  return result;
}

std::optional<double> precision_of(const grid::Array& array, const Precision& precision) {
  for (const std::string& name : {array.name, array.path().substr(0, array.path().find('/'))}) {
    if (is_float(array.type) && precision.contains(name)) return precision.at(name);
  }
  return std::nullopt;
}

}  // namespace jitstager::files
