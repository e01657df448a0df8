#include "formats/files/hdf5/foreign_species.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <bit>

#include "formats/files/hdf5/record_names.hpp"
#include "formats/posix/error.hpp"

namespace jitstager::files {
namespace {

using h5::Node;

/// A constant record's shape is only a claim, which no bytes in the file have to back.
constexpr uint64_t max_rows = uint64_t{1} << 36;

bool is_component(const Node& node) { return node.is_dataset() || node.has_attribute("value"); }

wire::Type stored_type(const Node& component) {
  const h5::Id type = component.is_dataset()
                          ? h5::Id(H5Dget_type(component.id()), "inspect " + component.path())
                          : component.attribute_type("value");
  const size_t size = H5Tget_size(type);
  switch (H5Tget_class(type)) {
    case H5T_FLOAT: return size == 4 ? wire::Type::f32 : wire::Type::f64;
    case H5T_ENUM: return wire::Type::i32;  // How h5py and openpmd-api store a bool.
    case H5T_INTEGER:
      return static_cast<wire::Type>(2 * std::min(std::countr_zero(size), 3) +
                                     (H5Tget_sign(type) == H5T_SGN_NONE ? 1 : 0));
    case H5T_STRING:
      if (H5Tis_variable_str(type) == 0 && size <= sizeof(wire::Text)) return wire::Type::text;
      [[fallthrough]];
    default: throw Error(component.path() + " holds neither numbers nor short, fixed-length text");
  }
}

void read_component(const Node& component, wire::Type type, uint64_t rows, char* into) {
  if (rows == 0) return;
  if (component.is_dataset()) {
    component.read(h5::native_type(type), into);
  } else {
    wire::Text value;  // Room for a value of any type.
    component.get("value", h5::native_type(type), value.bytes.data());
    wire::pack_values(type, value.bytes.data(), 0, rows, into);
  }
  if (const double unit = component.number_or("unitSI", 1); unit != 1 && type == wire::Type::f64) {
    for (double& value : std::span(reinterpret_cast<double*>(into), rows)) value *= unit;
  }
}

}  // namespace

ForeignSpecies::ForeignSpecies(const Node& species) {
  const auto offset_for = [&](const std::string& axis) {
    const bool exists = species.has("positionOffset") && species.has("positionOffset/" + axis);
    return exists ? std::optional(species.open("positionOffset/" + axis)) : std::nullopt;
  };
  std::vector<std::string> records = species.children();
  std::ranges::sort(records, {}, [](const std::string& name) {
    return std::tuple(name != "id", name != "position", name);
  });
  for (const std::string& name : records) {
    if (name == "particlePatches" || (name == "positionOffset" && species.has("position")))
      continue;
    const Node record = species.open(name);
    if (is_component(record)) {
      add_column(record, species.open(name), name, std::nullopt);
      continue;
    }
    for (const std::string& axis : record.children()) {
      add_column(record, record.open(axis), fmt::format("{}/{}", name, axis),
                 name == "position" ? offset_for(axis) : std::nullopt);
    }
  }
}

void ForeignSpecies::add_column(const Node& record, Node component, const std::string& path,
                                std::optional<Node> offset) {
  if (!is_component(component))
    throw Error(component.path() + " is neither a dataset nor a constant");
  if (schema_.size() == wire::max_columns) {
    throw Error(
        fmt::format("{}: a species may have at most {} columns", record.path(), wire::max_columns));
  }
  note_length(component);
  if (offset) note_length(*offset);
  constexpr std::string_view position = "position/";
  wire::Column column{to_record_name(path.substr(path.starts_with(position) ? position.size() : 0)),
                      stored_type(component), path, 1};
  while (find_column(schema_, column.name)) column.name += '_';
  if (offset || (component.number_or("unitSI", 1) != 1 && column.type != wire::Type::text)) {
    column.type = wire::Type::f64;
  }
  if (record.has_attribute("unitDimension")) {
    record.get("unitDimension", H5T_NATIVE_DOUBLE, column.dimension.data(),
               column.dimension.size());
  }
  schema_.push_back(std::move(column));
  sources_.push_back({std::move(component), std::move(offset)});
}

void ForeignSpecies::note_length(const Node& component) {
  uint64_t length = 0;
  if (component.is_dataset()) {
    const h5::Shape shape = component.shape();
    if (shape.size() != 1) throw Error(component.path() + " is not one-dimensional");
    length = shape[0];
  } else if (component.has_attribute("shape")) {
    component.get("shape", H5T_NATIVE_UINT64, &length);
  }
  // A constant that has no shape, or a token one, takes the length of the other records.
  if (!component.is_dataset() && length <= 1) {
    constant_rows_ = std::max(constant_rows_, length);
    return;
  }
  if (length > max_rows) {
    throw Error(
        fmt::format("{} claims {} particles; the limit is {}", component.path(), length, max_rows));
  }
  if (rows_ && *rows_ != length) {
    throw Error(fmt::format("{} has {} values, where the species' other records have {}",
                            component.path(), length, *rows_));
  }
  rows_ = length;
}

wire::Table ForeignSpecies::read() const {
  wire::Table table = wire::Table::allocate(schema_, rows());
  for (size_t c = 0; c < schema_.size(); ++c) {
    read_component(sources_[c].values, schema_[c].type, table.rows, table.columns[c]);
    if (!sources_[c].offset) continue;
    std::vector<double> offsets(table.rows);
    read_component(*sources_[c].offset, wire::Type::f64, table.rows,
                   reinterpret_cast<char*>(offsets.data()));
    auto* positions = reinterpret_cast<double*>(table.columns[c]);
    for (uint64_t row = 0; row < table.rows; ++row) positions[row] += offsets[row];
  }
  return table;
}

}  // namespace jitstager::files
