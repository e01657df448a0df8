// The arrays of an openPMD iteration's meshes.
//
// The component E/y becomes the array E_y. Its values stay as they are given, with their unitSI.
// Its origin and spacing are in metres, and its axes are in C order.
#pragma once

#include <functional>

#include "formats/grid/array.hpp"
#include "formats/openpmd/entry.hpp"

namespace jitstager::openpmd {

struct MeshComponent {
  grid::Array array;
  const Entry* dataset = nullptr;  ///< Null for a constant, which is the array's fill value.
};

/// The result points into the iteration. A component that cannot be an array is left out, and
/// `warn` is told why.
std::vector<MeshComponent> components_of(const Iteration& iteration,
                                         const std::function<void(const std::string&)>& warn);

}  // namespace jitstager::openpmd
