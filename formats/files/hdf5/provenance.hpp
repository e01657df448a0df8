// The part of a step file that is JITStager's own: how the step was made, and what gives back its
// columns' names, order and box exactly.
#pragma once

#include "formats/files/hdf5/node.hpp"
#include "formats/files/step_header.hpp"

namespace jitstager::files {

/// On the root of every file that we write.
constexpr const char* format_version_attribute = "jitstagerFormatVersion";

void write_provenance(const h5::Node& file, const h5::Node& species, const StepHeader& header);

/// Throws Error for a format newer than this program.
StepHeader read_provenance(const h5::Node& file, const std::string& stream, uint64_t step,
                           const AnnexChoice& wanted);

/// Throws Error if a column does not match its checksum.
wire::Table read_own_values(const h5::Node& file, const StepHeader& header);

/// Some of the rows. Those that are whole blocks of an index in the header are checked likewise.
wire::Table read_own_rows(const h5::Node& file, const StepHeader& header,
                          const std::vector<Rows>& ranges);

}  // namespace jitstager::files
