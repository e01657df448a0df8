// Reads and writes the part of a step file that openPMD does not define: how the step was made, its
// auxiliary datasets, and its exact column names, column order and box.
#pragma once

#include "formats/files/hdf5/node.hpp"
#include "formats/files/step_header.hpp"

namespace jitstager::files {

/// This attribute is on the root group of every file that we write.
constexpr const char* format_version_attribute = "jitstagerFormatVersion";

std::string species_path(const std::string& stream, uint64_t step);

void write_provenance(const h5::Node& file, const h5::Node& species, const StepHeader& header);

/// Throws Error for a format newer than this program.
StepHeader read_provenance(const h5::Node& file, const std::string& stream, uint64_t step,
                           const DatasetChoice& wanted);

}  // namespace jitstager::files
