// A step's arrays, as openPMD meshes.
#pragma once

#include "formats/files/hdf5/node.hpp"
#include "formats/files/step_header.hpp"

namespace jitstager::files {

/// A contiguous dataset with room for the cells, in an iteration that exists.
h5::Node create_mesh(const h5::Node& file, const StepHeader& header, const grid::Array& array);
void write_mesh(const h5::Node& mesh, const grid::Array& array, uint64_t first,
                const wire::Table& cells);
/// As read_step_array().
void read_mesh(const h5::Node& file, uint64_t step, const grid::Array& array, const CellSink& take);

}  // namespace jitstager::files
