// A step's arrays, as openPMD meshes.
#pragma once

#include "formats/files/hdf5/node.hpp"
#include "formats/files/step_header.hpp"

namespace jitstager::files {

/// Creates a contiguous dataset with room for the cells. The step's iteration must already exist.
h5::Node create_mesh(const h5::Node& file, const StepHeader& header, const grid::Array& array);
void write_mesh(const h5::Node& mesh, const grid::Array& array, uint64_t first,
                const wire::Table& cells);
/// Calls `take` with all cells in C order. Throws Error at the end if their checksum is wrong.
void read_mesh(const h5::Node& file, uint64_t step, const grid::Array& array, const CellSink& take);

}  // namespace jitstager::files
