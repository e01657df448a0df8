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

  Slab whole() const;
  int64_t cells() const { return volume(whole()); }
  uint64_t bytes() const { return cells() * width(type); }
  bool operator==(const Array&) const = default;
};

JITSTAGER_DECLARE_JSON(Array);

/// NaN for a floating-point type, and otherwise zero.
uint64_t usual_fill(wire::Type type);

/// "f64[64 x 32]", for messages.
std::string describe(const Array& array);

/// These throw UsageError, which names the array.
void check_array(const Array& array);
void check_slab(const Array& array, const Slab& slab);

Misfit array_name_misfit(std::string_view name);

/// Null if there is none of that name.
const Array* find_array(const std::vector<Array>& arrays, std::string_view name);

}  // namespace jitstager::grid
