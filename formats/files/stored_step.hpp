// Reads one of our own steps, in whatever layout it is stored. Reading values checks their
// checksums.
#pragma once

#include "formats/files/step_header.hpp"
#include "formats/grid/array_writes.hpp"
#include "formats/wire/run/catalogue.hpp"

namespace jitstager::files {

StepHeader read_step_header(const wire::Location& location, const std::string& stream,
                            uint64_t step, const DatasetChoice& wanted = all_datasets);

/// Reads the rows in `ranges`, which are ascending. If those are not all the rows, checksums can be
/// verified only for whole index blocks, and only if the header includes the step's index.
wire::Table read_step_rows(const wire::Location& location, const StepHeader& header,
                           const std::vector<Rows>& ranges);

inline wire::Table read_step_values(const wire::Location& location, const StepHeader& header) {
  return read_step_rows(location, header, {{0, header.summary.records_out}});
}

/// Calls `take` with all cells of an array, in C order, a few megabytes at a time. It throws at the
/// end if they do not match their checksum.
void read_step_array(const wire::Location& location, uint64_t step, const grid::Array& array,
                     const CellSink& take);

/// Adds one rank's share_of() a stored array to `into`. Only a whole array is checked.
void read_array_share(const wire::Location& location, uint64_t step, const grid::Array& array,
                      uint32_t rank, uint32_t ranks, grid::ArrayWrites& into);

}  // namespace jitstager::files
