// Reads openPMD particle files, file-based or group-based, ours and other codes'.
#pragma once

#include <memory>
#include <vector>

#include "formats/files/step_header.hpp"
#include "formats/files/step_source.hpp"

namespace jitstager::files {

bool is_hdf5(const Path& path);

/// Each species is a stream. One that another code leaves out of an iteration has an empty step
/// there, so that all streams' steps stay in line.
std::unique_ptr<StepSource> open_openpmd(std::vector<Path> files, const ReadOptions& options);

/// For our own step files. Reading values checks their checksums.
StepHeader read_step_header(const Path& path, const std::string& stream, uint64_t step,
                            const AnnexChoice& wanted = whole_annex);
wire::Table read_step_values(const Path& path, const StepHeader& header);
/// The rows of ascending ranges. Short of all rows, only whole blocks of an index are checked.
wire::Table read_step_rows(const Path& path, const StepHeader& header,
                           const std::vector<Rows>& ranges);
/// Calls `take` with all cells of an array, in C order, a few megabytes at a time. It throws at the
/// end if they do not match their checksum.
void read_step_array(const Path& path, uint64_t step, const grid::Array& array,
                     const CellSink& take);

}  // namespace jitstager::files
