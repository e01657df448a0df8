#include "formats/files/dump/dump_header.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <cmath>
#include <set>

#include "formats/files/dump/text_rows.hpp"
#include "formats/openpmd/record_names.hpp"
#include "formats/posix/error.hpp"
#include "formats/wire/data/text.hpp"

namespace jitstager::files {
namespace {

std::vector<std::string> assume_names(size_t values, const ReadOptions& options) {
  if (!options.columns.empty()) return column_names(options.columns);
  std::vector<std::string> names = {"id", "type", "xs", "ys", "zs"};
  if (values == 8) names.insert(names.end(), {"ix", "iy", "iz"});
  if (values != 0 && values != names.size()) {
    throw Error(
        fmt::format("the header does not name the {} columns; name them with --columns, as "
                    "in --columns id,type,x,y,z",
                    values));
  }
  options.warn(
      fmt::format("the dump does not name its columns, so they are taken to be those of "
                  "`dump atom`: {}. If they are not, give --columns",
                  fmt::join(names, " ")));
  return names;
}

}  // namespace

std::pair<wire::Vector3, wire::Vector3> bounding_margins(const wire::Vector3& tilt) {
  const auto [xy, xz, yz] = tilt;
  return {{std::min({0.0, xy, xz, xy + xz}), std::min(0.0, yz), 0},
          {std::max({0.0, xy, xz, xy + xz}), std::max(0.0, yz), 0}};
}

wire::Box box_from_bounds(wire::Vector3 lo, wire::Vector3 hi,
                          const std::optional<wire::Vector3>& tilt, std::string_view boundary) {
  const auto [below, above] = bounding_margins(tilt.value_or(wire::Vector3{}));
  for (size_t axis = 0; axis < 3; ++axis) {
    lo[axis] -= below[axis];
    hi[axis] -= above[axis];
  }
  return wire::Box::bounded(lo, hi, tilt, boundary);
}

wire::Schema dump_schema(std::vector<std::string> names, size_t values,
                         const ReadOptions& options) {
  if (names.empty()) names = assume_names(values, options);
  if (names.size() > wire::max_columns) {
    throw Error(fmt::format("{} columns exceed the limit of {}", names.size(), wire::max_columns));
  }
  wire::Schema schema;
  const std::set<std::string> given(names.begin(), names.end());
  std::set<std::string> taken;
  for (const std::string& name : names) {
    wire::Column column{name, wire::lammps_type(name).value_or(wire::Type::f64)};
    // LAMMPS lets a column be listed twice.
    for (int copy = 2;
         taken.contains(column.name) || (column.name != name && given.contains(column.name));
         ++copy) {
      column.name = fmt::format("{}_{}", name, copy);
    }
    taken.insert(column.name);
    if (const auto chosen = find_column(options.columns, name))
      column.type = options.columns[*chosen].type;
    wire::check_column_name(column.name);
    schema.push_back(column);
  }
  return schema;
}

void add_attribute(wire::StepInfo& info, std::string_view name, const std::string& value) {
  constexpr size_t max_text_size = 16384;  // As for smarttap_text_attribute.
  if (info.attributes.size() == wire::max_columns || name.size() > wire::max_name_size ||
      value.size() > max_text_size) {
    throw Error(
        fmt::format("{} exceeds a limit: a frame may have {} attributes, with {} bytes in a name "
                    "and {} in a value",
                    excerpt(name), wire::max_columns, wire::max_name_size, max_text_size));
  }
  const std::string legal = openpmd::to_record_name(name);
  if (info.find_attribute(legal) != nullptr) return;
  const std::optional<double> number = parse_real(value);
  const bool would_round = number && std::abs(*number) >= 0x1p53 &&
                           (to_number<int64_t>(value) || to_number<uint64_t>(value));
  info.attributes.push_back(number && !would_round ? wire::Attribute{legal, *number}
                                                   : wire::Attribute{legal, 0, value});
}

}  // namespace jitstager::files
