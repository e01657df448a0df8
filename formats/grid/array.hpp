// A global N-dimensional array of a step.
#pragma once

#include "formats/grid/slab.hpp"
#include "formats/posix/error.hpp"
#include "formats/wire/data/json.hpp"

namespace jitstager::grid {

constexpr size_t max_dimensions = 8;
constexpr size_t max_arrays = 4096;
/// The most cells in one array. It is far beyond any disk, and no index computed from it overflows.
constexpr int64_t max_cells = int64_t{1} << 50;

/// What openPMD says of an array, beyond its origin and spacing.
struct Mesh {
  std::string record;    ///< Such as "E/y"; empty to store the array under its own name.
  std::string geometry;  ///< Empty for "cartesian".
  std::string geometry_parameters;
  /// Those of the array's last axes. In "thetaMode" the first axis counts modes, and has no label.
  std::vector<std::string> axis_labels;
  /// The staggering: where in its cell a value lies on each of those axes, in cells. Empty for 0.
  std::vector<double> position;
  double unit_si = 1;
  std::array<double, 7> dimension{};
  double time_offset = 0;

  bool operator==(const Mesh&) const = default;
};

struct Array {
  std::string name;
  wire::Type type = wire::Type::f64;
  std::vector<int64_t> shape;
  uint64_t fill = 0;  ///< The bytes of what an unwritten cell holds.
  /// The position of the first cell, and the distance between cells. Both are empty if the producer
  /// gave none.
  std::vector<double> origin;
  std::vector<double> spacing;
  uint64_t checksum = 0;  ///< Set once the array is stored.
  Mesh mesh;

  size_t first_labelled_axis() const {
    return mesh.axis_labels.empty() ? 0 : shape.size() - mesh.axis_labels.size();
  }
  /// A label for each axis, which is empty if the axis has no coordinate. Where the producer gave a
  /// grid of up to three axes but no labels, they are x, y and z.
  std::vector<std::string> axis_labels() const;
  /// Where the values of that index lie on an axis that has a label.
  double coordinate(size_t axis, int64_t index) const {
    const double within = mesh.position.empty() ? 0 : mesh.position[axis - first_labelled_axis()];
    return origin[axis] + (static_cast<double>(index) + within) * spacing[axis];
  }
  /// Its path below an iteration's meshes.
  const std::string& path() const { return mesh.record.empty() ? name : mesh.record; }
  Slab whole() const;
  int64_t cells() const { return volume(whole()); }
  uint64_t bytes() const { return cells() * width(type); }
  bool operator==(const Array&) const = default;
};

JITSTAGER_DECLARE_JSON(Mesh);
JITSTAGER_DECLARE_JSON(Array);

/// What a stream's operator does to one of its arrays.
inline wire::Operator operator_for(const Array& array, const wire::Operator& op) {
  return op.for_array(array.name, array.cells() == 1);
}

/// NaN for a floating-point type, and otherwise zero.
uint64_t usual_fill(wire::Type type);

/// "f64[64 x 32]", for messages.
std::string describe(const Array& array);

/// These throw UsageError, which names the array.
void check_array(const Array& array);
void check_slab(const Array& array, const Slab& slab);

Misfit array_name_misfit(std::string_view name);

/// Gives an array its own name as its path wherever openPMD cannot hold it under its record: the
/// path is taken, or the record's other components lie on another grid.
void settle_paths(std::vector<Array>& arrays);

/// One of `ranks` equal parts of an array, cut across its longest axis. It may hold no cell.
Slab share_of(const Array& array, uint32_t rank, uint32_t ranks);

/// Null if there is none of that name.
const Array* find_array(const std::vector<Array>& arrays, std::string_view name);

}  // namespace jitstager::grid
