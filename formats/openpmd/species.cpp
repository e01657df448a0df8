#include "formats/openpmd/species.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>

#include "formats/openpmd/record_names.hpp"
#include "formats/posix/error.hpp"

namespace jitstager::openpmd {
namespace {

/// A constant record's shape takes no room in the file, so a small file could claim any length.
constexpr uint64_t max_rows = uint64_t{1} << 36;

Values values_of(const Entry& component, const Loader& load) {
  return component.is_dataset ? load(component)
                              : Values{component.attributes.at("value").first.data()};
}

bool is_zero(const Entry& component) {
  return !component.is_dataset && component.attributes.at("value").numbers == std::vector{0.0};
}

}  // namespace

Species::Species(const Entry& species, bool is_beam_physics)
    : weighting_(species.find("weighting")) {
  const std::string suffix = "Offset";
  const auto offsets_of = [&](const std::string& record) {
    const bool may_have =
        (is_beam_physics || record == "position") && species.find(record) != nullptr;
    return may_have ? species.find(record + suffix) : nullptr;
  };
  if (weighting_ != nullptr && !weighting_->is_component()) weighting_ = nullptr;
  std::vector<std::string> records;
  records.reserve(species.children.size());
  for (const auto& [name, record] : species.children) records.push_back(name);
  std::ranges::sort(records, {}, [](const std::string& name) {
    return std::tuple(name != "id", name != "position", name);
  });
  for (const std::string& name : records) {
    if (name == "particlePatches" ||
        (name.ends_with(suffix) &&
         offsets_of(name.substr(0, name.size() - suffix.size())) != nullptr)) {
      continue;
    }
    const Entry& record = species.children.at(name);
    const Entry* offsets = offsets_of(name);
    std::vector<std::string> axes(record.is_component() ? 1 : 0);
    for (const auto& [axis, component] : record.children) {
      if (!record.is_component()) axes.push_back(axis);
    }
    for (const std::string& axis : axes) {
      Source source{open_component(record, axis)};
      if (offsets != nullptr && (axis.empty() || offsets->find(axis) != nullptr))
        source.offset = open_component(*offsets, axis);
      add_column(record, RecordName{name, axis}.path(), source);
    }
  }
}

/// `axis` is empty for a scalar record.
Species::Component Species::open_component(const Entry& record, const std::string& axis) {
  Component component{axis.empty() ? &record : record.find(axis)};
  const Entry& values = *component.values;
  if (!values.is_component()) throw Error(values.name + " is neither a dataset nor a constant");
  if (!values.value_type())
    throw Error(values.name + " holds neither numbers nor short, fixed-length text");
  note_length(values);
  // Without a weighting, each record of the species is a single particle.
  if (weighting_ != nullptr && &record != weighting_ && record.number_or("macroWeighted", 0) != 0)
    component.weighting_power = record.number_or("weightingPower", 0);
  return component;
}

bool Species::Component::needs_converting() const {
  return values->value_type() != wire::Type::text &&
         (weighting_power != 0 || values->number_or("unitSI", 1) != 1);
}

void Species::add_column(const Entry& record, const std::string& path, Source source) {
  if (schema_.size() == wire::max_columns) {
    throw Error(
        fmt::format("{}: a species may have at most {} columns", record.name, wire::max_columns));
  }
  const Entry& values = *source.main.values;
  constexpr std::string_view position = "position/";
  wire::Column column{to_record_name(path.substr(path.starts_with(position) ? position.size() : 0)),
                      *values.value_type(), path, 1};
  while (find_column(schema_, column.name)) column.name += '_';
  if (source.offset || source.main.needs_converting()) column.type = wire::Type::f64;
  if (source.offset && is_zero(*source.offset->values)) source.offset.reset();
  // BeamPhysics has the dimension on each component.
  const Entry& described = record.attributes.contains("unitDimension") ? record : values;
  if (const auto powers = described.numbers("unitDimension", column.dimension.size()))
    std::ranges::copy(*powers, column.dimension.begin());
  schema_.push_back(std::move(column));
  sources_.push_back(source);
}

void Species::note_length(const Entry& component) {
  if (component.is_dataset && component.shape.size() != 1)
    throw Error(component.name + " is not one-dimensional");
  const double length = component.is_dataset ? static_cast<double>(component.shape[0])
                                             : component.number_or("shape", 0);
  if (!(length >= 0 && length <= max_rows)) {
    throw Error(fmt::format("{} claims {:.0f} particles; the limit is {}", component.name, length,
                            max_rows));
  }
  const auto rows = static_cast<uint64_t>(length);
  // A constant that has no shape, or a token one, takes the length of the other records.
  if (!component.is_dataset && rows <= 1) {
    constant_rows_ = std::max(constant_rows_, rows);
    return;
  }
  if (rows_ && *rows_ != rows) {
    throw Error(fmt::format("{} has {} values, where the species' other records have {}",
                            component.name, rows, *rows_));
  }
  rows_ = rows;
}

std::vector<double> Species::convert(const Component& component, uint64_t rows,
                                     const Loader& load) const {
  const Values given = values_of(*component.values, load);
  const wire::Table column{
      {{"", *component.values->value_type()}}, rows, {const_cast<char*>(given.first)}};
  const double unit = component.values->number_or("unitSI", 1);
  std::vector<double> values(rows);
  for (uint64_t row = 0; row < rows; ++row)
    values[row] = column.number(0, given.stride == 0 ? 0 : row) * unit;
  const double power = component.weighting_power;
  if (power == 0) return values;
  const std::vector<double> weights = convert({weighting_}, rows, load);
  for (uint64_t row = 0; row < rows; ++row)
    values[row] /= power == 1 ? weights[row] : std::pow(weights[row], power);
  return values;
}

std::vector<Values> Species::columns(uint64_t rows, const Loader& load) const {
  std::vector<Values> all(schema_.size());
  for (size_t c = 0; c < schema_.size() && rows > 0; ++c) {
    const auto& [main, offset] = sources_[c];
    if (!offset && !main.needs_converting() && main.values->value_type() == schema_[c].type) {
      all[c] = values_of(*main.values, load);
      continue;
    }
    const auto values = std::make_shared<std::vector<double>>(convert(main, rows, load));
    if (offset)
      std::ranges::transform(*values, convert(*offset, rows, load), values->begin(), std::plus());
    all[c] = {reinterpret_cast<const char*>(values->data()), sizeof(double), values};
  }
  return all;
}

wire::Table Species::read(const Loader& load) const {
  const auto all = std::make_shared<std::vector<Values>>(columns(rows(), load));
  wire::Table table{schema_, rows(), {}, all};
  for (size_t c = 0; c < schema_.size(); ++c) {
    Values& values = (*all)[c];
    if (values.stride == 0) {
      const wire::Table filled = wire::Table::allocate({schema_[c]}, rows());
      wire::pack_values(schema_[c].type, values.first, 0, rows(), filled.columns[0]);
      values = {filled.columns[0], 0, filled.owner};
    }
    table.columns.push_back(const_cast<char*>(values.first));
  }
  return table;
}

std::string stream_for(const std::string& species, const std::vector<std::string>& taken) {
  std::string stream = to_record_name(species).substr(0, 100);
  while (std::ranges::count(taken, stream) > 0) stream += '_';
  return stream;
}

}  // namespace jitstager::openpmd
