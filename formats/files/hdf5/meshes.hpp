// A step's arrays, as openPMD meshes.
#pragma once

#include "formats/files/hdf5/node.hpp"
#include "formats/files/step_header.hpp"

namespace jitstager::files {

/// Creates the array's dataset. Unless the step is compressed, it is contiguous and has room for
/// the cells. The step's iteration must already exist.
h5::Node create_mesh(const h5::Node& file, const StepHeader& header, const grid::Array& array);
void write_mesh(const h5::Node& mesh, const grid::Array& array, uint64_t first,
                const wire::Table& cells);
h5::Node open_mesh(const h5::Node& file, uint64_t step, const grid::Array& array);
/// The indices of the first cell of a chunk of Tiling::of_chunks().
h5::Shape start_of_chunk(const grid::Array& array, int64_t chunk);
/// The offset and size in the file of each of those chunks.
std::vector<std::pair<uint64_t, uint64_t>> find_mesh_chunks(const h5::Node& mesh,
                                                            const grid::Array& array);
/// Calls `take` with all cells in C order. Throws Error at the end if their checksum is wrong.
void read_mesh(const h5::Node& file, uint64_t step, const grid::Array& array, const CellSink& take);

}  // namespace jitstager::files
