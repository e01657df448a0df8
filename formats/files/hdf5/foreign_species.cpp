#include "formats/files/hdf5/foreign_species.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <bit>
#include <cmath>

#include "formats/files/hdf5/record_names.hpp"
#include "formats/posix/error.hpp"

namespace jitstager::files {
namespace {

using h5::Node;

/// A constant record's shape takes no room in the file, so a small file could claim any length.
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

std::vector<double> read_numbers(const Node& component, uint64_t rows) {
  std::vector<double> numbers(rows);
  read_component(component, wire::Type::f64, rows, reinterpret_cast<char*>(numbers.data()));
  return numbers;
}

void divide_by_weights(std::span<double> values, const std::vector<double>& weights, double power) {
  for (size_t row = 0; power != 0 && row < values.size(); ++row)
    values[row] /= power == 1 ? weights[row] : std::pow(weights[row], power);
}

}  // namespace

ForeignSpecies::ForeignSpecies(const Node& species, bool is_beam_physics) {
  const std::string suffix = "Offset";
  const auto takes_offset = [&](const std::string& record) {
    return (is_beam_physics || record == "position") && species.has(record) &&
           species.has(record + suffix);
  };
  if (species.has("weighting") && is_component(species.open("weighting")))
    weighting_ = species.open("weighting");
  std::vector<std::string> records = species.children();
  std::ranges::sort(records, {}, [](const std::string& name) {
    return std::tuple(name != "id", name != "position", name);
  });
  for (const std::string& name : records) {
    if (name == "particlePatches" ||
        (name.ends_with(suffix) && takes_offset(name.substr(0, name.size() - suffix.size())))) {
      continue;
    }
    const Node record = species.open(name);
    const std::string offset = name + suffix;
    for (const std::string& axis :
         is_component(record) ? std::vector<std::string>{""} : record.children()) {
      Source source{open_component(species, name, axis)};
      if (takes_offset(name) && (axis.empty() || species.open(offset).has(axis)))
        source.offset = open_component(species, offset, axis);
      add_column(record, RecordName{name, axis}.path(), std::move(source));
    }
  }
}

/// `axis` is empty for a scalar record.
ForeignSpecies::Component ForeignSpecies::open_component(const Node& species,
                                                         const std::string& record,
                                                         const std::string& axis) {
  Component component{species.open(RecordName{record, axis}.path())};
  if (!is_component(component.values))
    throw Error(component.values.path() + " is neither a dataset nor a constant");
  note_length(component.values);
  // Without a weighting, each record of the species is a single particle.
  const Node described = species.open(record);
  if (weighting_ && record != "weighting" && described.number_or("macroWeighted", 0) != 0)
    component.weighting_power = described.number_or("weightingPower", 0);
  return component;
}

void ForeignSpecies::add_column(const Node& record, const std::string& path, Source source) {
  if (schema_.size() == wire::max_columns) {
    throw Error(
        fmt::format("{}: a species may have at most {} columns", record.path(), wire::max_columns));
  }
  const Node& values = source.main.values;
  constexpr std::string_view position = "position/";
  wire::Column column{to_record_name(path.substr(path.starts_with(position) ? position.size() : 0)),
                      stored_type(values), path, 1};
  while (find_column(schema_, column.name)) column.name += '_';
  if (column.type == wire::Type::text) source.main.weighting_power = 0;
  if (source.offset || source.main.weighting_power != 0 ||
      (values.number_or("unitSI", 1) != 1 && column.type != wire::Type::text)) {
    column.type = wire::Type::f64;
  }
  // BeamPhysics has the dimension on each component.
  if (const Node& described = record.has_attribute("unitDimension") ? record : values;
      described.has_attribute("unitDimension")) {
    described.get("unitDimension", H5T_NATIVE_DOUBLE, column.dimension.data(),
                  column.dimension.size());
  }
  schema_.push_back(std::move(column));
  sources_.push_back(std::move(source));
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
  const bool needs_weights = std::ranges::any_of(sources_, [](const Source& source) {
    return source.main.weighting_power != 0 ||
           (source.offset && source.offset->weighting_power != 0);
  });
  const std::vector<double> weights =
      needs_weights ? read_numbers(*weighting_, table.rows) : std::vector<double>();
  for (size_t c = 0; c < schema_.size(); ++c) {
    const auto& [main, offset] = sources_[c];
    read_component(main.values, schema_[c].type, table.rows, table.columns[c]);
    if (schema_[c].type != wire::Type::f64) continue;
    const std::span values(table.values<double>(c), table.rows);
    divide_by_weights(values, weights, main.weighting_power);
    if (!offset) continue;
    std::vector<double> offsets = read_numbers(offset->values, table.rows);
    divide_by_weights(offsets, weights, offset->weighting_power);
    std::ranges::transform(values, offsets, values.begin(), std::plus());
  }
  return table;
}

}  // namespace jitstager::files
