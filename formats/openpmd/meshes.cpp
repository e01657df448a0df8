#include "formats/openpmd/meshes.hpp"

#include <fmt/format.h>

#include <cmath>
#include <cstring>

#include "formats/openpmd/record_names.hpp"
#include "formats/posix/error.hpp"

namespace jitstager::openpmd {
namespace {

void describe_axes(const Entry& record, const Entry& component, grid::Array& array) {
  grid::Mesh& mesh = array.mesh;
  if (!record.attributes.contains("axisLabels")) return;
  mesh.axis_labels = record.attributes.at("axisLabels").texts;
  const size_t axes = mesh.axis_labels.size();
  if (axes > array.shape.size()) return;  // check_array() says so.
  // Some codes give a mesh in thetaMode a position on the axis of its modes too.
  const auto last = [axes](const Entry& entry, const char* name, double otherwise) {
    const auto found = entry.attributes.find(name);
    std::vector<double> numbers =
        found != entry.attributes.end() ? found->second.numbers : std::vector<double>();
    if (numbers.size() <= 1) return std::vector(axes, numbers.empty() ? otherwise : numbers[0]);
    if (numbers.size() < axes) throw Error(fmt::format("its {} has too few values", name));
    return std::vector(numbers.end() - static_cast<ptrdiff_t>(axes), numbers.end());
  };
  array.origin = last(record, "gridGlobalOffset", 0);
  array.spacing = last(record, "gridSpacing", 1);
  mesh.position = last(component, "position", 0);
  const std::vector<double> units = last(record, "gridUnitSI", 1);
  for (std::vector<double>* lengths : {&array.origin, &array.spacing})
    std::ranges::transform(*lengths, units, lengths->begin(), std::multiplies());
  if (record.text("dataOrder") == "F") {
    for (auto* numbers : {&array.origin, &array.spacing, &mesh.position})
      std::ranges::reverse(*numbers);
    std::ranges::reverse(mesh.axis_labels);
  }
  array.origin.insert(array.origin.begin(), array.shape.size() - axes, 0);
  array.spacing.insert(array.spacing.begin(), array.shape.size() - axes, 1);
}

grid::Array describe_component(const Entry& record, const Entry& component, const RecordName& name,
                               double time_unit) {
  if (!component.is_component()) throw Error("it is neither a dataset nor a constant");
  if (component.value_type().value_or(wire::Type::text) == wire::Type::text)
    throw Error("it does not hold real numbers");
  grid::Array array{to_record_name(name.path()), *component.value_type(), component.shape};
  array.fill = grid::usual_fill(array.type);
  if (!component.is_dataset && component.attributes.contains("shape")) {
    std::memcpy(&array.fill, component.attributes.at("value").first.data(), width(array.type));
    for (const double extent : component.attributes.at("shape").numbers)
      array.shape.push_back(
          static_cast<int64_t>(std::fmin(std::fmax(extent, 0), 2 * grid::max_cells)));
  }
  array.mesh = {.record = name.component.empty() ? "" : name.path(),
                .geometry = record.text("geometry"),
                .geometry_parameters = record.text("geometryParameters"),
                .unit_si = component.number_or("unitSI", 1),
                .time_offset = record.number_or("timeOffset", 0) * time_unit};
  if (const auto powers = record.numbers("unitDimension", array.mesh.dimension.size()))
    std::ranges::copy(*powers, array.mesh.dimension.begin());
  describe_axes(record, component, array);
  check_array(array);
  return array;
}

}  // namespace

std::vector<MeshComponent> components_of(const Iteration& iteration,
                                         const std::function<void(const std::string&)>& warn) {
  std::vector<MeshComponent> all;
  const auto add = [&](const Entry& record, const Entry& component, const RecordName& name) {
    try {
      grid::Array array = describe_component(record, component, name, iteration.time_unit);
      while (std::ranges::any_of(
          all, [&array](const MeshComponent& other) { return other.array.name == array.name; }))
        array.name += '_';
      all.push_back({std::move(array), component.is_dataset ? &component : nullptr});
    } catch (const Error& error) {
      warn(fmt::format("the mesh {} is left out: {}", name.path(), error.what()));
    }
  };
  for (const auto& [name, record] : iteration.meshes) {
    if (record.is_component()) add(record, record, {to_record_name(name), ""});
    for (const auto& [axis, component] : record.children)
      add(record, component, {to_record_name(name), to_record_name(axis)});
  }
  return all;
}

}  // namespace jitstager::openpmd
