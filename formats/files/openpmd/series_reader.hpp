// Reads the openPMD series of other codes, in any encoding of iterations.
#pragma once

#include "formats/files/step_source.hpp"

namespace jitstager::files {

/// Each species is a stream, and the meshes are the arrays of one more. A stream that an iteration
/// leaves out has an empty step there, so that all streams' steps stay in line. The files are all
/// HDF5, or all BP.
std::unique_ptr<StepSource> open_openpmd(std::vector<Path> files, const ReadOptions& options);

/// The files of the one series that a directory holds, or else that one of its subdirectories
/// holds, as WarpX's `diags` does. Throws UsageError if there is none, or there are several.
std::vector<Path> find_series(const Path& directory);

}  // namespace jitstager::files
