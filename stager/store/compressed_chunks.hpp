// Storing a compressed step. Each stager compresses chunks and writes them into the step's file
// itself. Stager 0 is told only their sizes, and has HDF5 make room for them.
#pragma once

#include "stager/store/step_sink.hpp"

namespace jitstager::stager {

/// Collective. A chunk whose rows lie on several stagers falls to the one that has its first row.
std::vector<files::Chunk> compress_rows(Communicator& communicator, const OutputStep& output_step);

/// Collective. It does not sync. `ends` is as for write_range(). Returns, on stager 0, the parts of
/// the file that all stagers' chunks take.
files::Seal::Extents write_chunks(Communicator& communicator, const posix::File& file,
                                  const files::StepHeader& header,
                                  const std::vector<files::Chunk>& chunks,
                                  std::vector<files::Fragment>* ends);

}  // namespace jitstager::stager
