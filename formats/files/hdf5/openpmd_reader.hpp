// Reads openPMD particle files, in any encoding of iterations, ours and other codes'.
#pragma once

#include <memory>
#include <vector>

#include "formats/files/step_source.hpp"
#include "formats/files/stored_step.hpp"

namespace jitstager::files {

bool is_hdf5(const Path& path);

/// Each species is a stream. One that another code leaves out of an iteration has an empty step
/// there, so that all streams' steps stay in line.
std::unique_ptr<StepSource> open_openpmd(std::vector<Path> files, const ReadOptions& options);

/// Presents a step that JITStager stored as an input step. Warns if it has arrays, which are left
/// out.
InputStep as_input(const wire::Location& location, const StepHeader& header,
                   const ReadOptions& options);

}  // namespace jitstager::files
