#include "formats/grid/array.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <bit>
#include <cmath>
#include <limits>
#include <map>

#include "formats/posix/error.hpp"

namespace jitstager::grid {
namespace {

void check_mesh(const Array& array) {
  const Mesh& mesh = array.mesh;
  const size_t slash = mesh.record.find('/');
  if (!mesh.record.empty()) refuse_misfit(array_name_misfit(mesh.record.substr(0, slash)));
  if (slash != std::string::npos) refuse_misfit(array_name_misfit(mesh.record.substr(slash + 1)));
  for (const std::string& label : mesh.axis_labels) wire::check_column_name(label);
  if (mesh.axis_labels.size() > array.shape.size()) {
    throw UsageError(fmt::format("'{}' is {}, but has {} axis labels", array.name, describe(array),
                                 mesh.axis_labels.size()));
  }
  if (!mesh.position.empty() &&
      mesh.position.size() != array.shape.size() - array.first_labelled_axis())
    throw UsageError(fmt::format("'{}' needs a position for each labelled axis", array.name));
  double sum = mesh.unit_si + mesh.time_offset;
  for (const double number : mesh.dimension) sum += number;
  for (const auto* numbers : {&mesh.position, &array.origin, &array.spacing}) {
    for (const double number : *numbers) sum += number;
  }
  if (!std::isfinite(sum))
    throw UsageError(fmt::format("the grid and unit of '{}' must be finite", array.name));
}

bool lie_on_one_grid(const Array& a, const Array& b) {
  const auto grid = [](const Array& array) {
    const Mesh& mesh = array.mesh;
    return std::tie(array.origin, array.spacing, mesh.geometry, mesh.geometry_parameters,
                    mesh.axis_labels, mesh.dimension, mesh.time_offset);
  };
  return grid(a) == grid(b);
}

}  // namespace

JITSTAGER_DEFINE_JSON(Mesh, record, geometry, geometry_parameters, axis_labels, position, unit_si,
                      dimension, time_offset)

// A step may have thousands of arrays, so one that has no description of a mesh leaves it out.
void to_json(Json& encoded, const Array& value) {
  NLOHMANN_JSON_EXPAND(
      NLOHMANN_JSON_PASTE(JITSTAGER_JSON_TO, name, type, shape, fill, origin, spacing, checksum))
  if (value.mesh != Mesh{}) encoded["mesh"] = value.mesh;
}

void from_json(const Json& encoded, Array& value){
    NLOHMANN_JSON_EXPAND(NLOHMANN_JSON_PASTE(JITSTAGER_JSON_FROM, name, type, shape, fill, origin,
                                             spacing, checksum, mesh))}

std::vector<std::string> Array::axis_labels() const {
  std::vector<std::string> labels(shape.size());
  if (spacing.empty()) return labels;
  for (size_t d = 0; shape.size() <= 3 && mesh.axis_labels.empty() && d < shape.size(); ++d)
    labels[d] = "xyz"[d];
  std::ranges::copy_backward(mesh.axis_labels, labels.end());
  return labels;
}

Slab Array::whole() const {
  Slab slab(shape.size());
  for (size_t d = 0; d < shape.size(); ++d) slab[d].count = shape[d];
  return slab;
}

uint64_t usual_fill(wire::Type type) {
  if (type == wire::Type::f32)
    return std::bit_cast<uint32_t>(std::numeric_limits<float>::quiet_NaN());
  return type == wire::Type::f64 ? std::bit_cast<uint64_t>(std::numeric_limits<double>::quiet_NaN())
                                 : 0;
}

std::string describe(const Array& array) {
  return fmt::format("{}[{}]", type_name(array.type), fmt::join(array.shape, " x "));
}

Misfit array_name_misfit(std::string_view name) {
  const auto is_legal = [](char c) {
    return (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z') || (c >= '0' && c <= '9') || c == '_';
  };
  if (!name.empty() && name.size() <= wire::max_name_size && std::ranges::all_of(name, is_legal))
    return {};
  return fmt::format("'{}' cannot name an array: openPMD allows letters, digits and _", name);
}

void check_array(const Array& array) {
  refuse_misfit(array_name_misfit(array.name));
  if (array.type == wire::Type::text)
    throw UsageError(fmt::format("the array '{}' cannot hold text", array.name));
  if (array.shape.empty() || array.shape.size() > max_dimensions) {
    throw UsageError(
        fmt::format("the array '{}' needs 1 to {} dimensions", array.name, max_dimensions));
  }
  int64_t cells = 1;
  for (const int64_t extent : array.shape) {
    if (extent < 1 || extent > max_cells / cells) {
      throw UsageError(fmt::format("the array '{}' is {}, but must have from 1 to 2^50 cells",
                                   array.name, describe(array)));
    }
    cells *= extent;
  }
  check_mesh(array);
}

void check_slab(const Array& array, const Slab& slab) {
  if (slab.size() != array.shape.size()) {
    throw UsageError(fmt::format("the slab has {} dimensions, but '{}' is {}", slab.size(),
                                 array.name, describe(array)));
  }
  for (size_t d = 0; d < slab.size(); ++d) {
    const auto [offset, count, stride] = slab[d];
    if (count == 0 || (count > 0 && stride > 0 && offset >= 0 && offset < array.shape[d] &&
                       count - 1 <= (array.shape[d] - 1 - offset) / stride)) {
      continue;
    }
    throw UsageError(
        fmt::format("the slab lies outside '{}', which is {}: on axis {} it has offset {}, count "
                    "{} and stride {}",
                    array.name, describe(array), d, offset, count, stride));
  }
}

void settle_paths(std::vector<Array>& arrays) {
  std::map<std::string, const Array*> taken;
  for (const Array& array : arrays) taken[array.name] = &array;
  for (Array& array : arrays) {
    std::string& path = array.mesh.record;
    if (path.empty()) continue;
    const std::string record = path.substr(0, path.find('/'));
    const Array* first = taken.try_emplace(record, &array).first->second;
    const bool joins =
        first->path().starts_with(record + "/") && record != path && lie_on_one_grid(*first, array);
    if ((first != &array && !joins) || taken.try_emplace(path, &array).first->second != &array)
      path.clear();
  }
}

Slab share_of(const Array& array, uint32_t rank, uint32_t ranks) {
  Slab slab = array.whole();
  Axis& axis = *std::ranges::max_element(slab, {}, &Axis::count);
  const auto start = [&, extent = axis.count](int64_t part) {
    return extent / ranks * part + extent % ranks * part / ranks;
  };
  axis = {start(rank), start(rank + 1) - start(rank)};
  return slab;
}

const Array* find_array(const std::vector<Array>& arrays, std::string_view name) {
  const auto found = std::ranges::find(arrays, name, &Array::name);
  return found == arrays.end() ? nullptr : &*found;
}

}  // namespace jitstager::grid
