// From the names on a command line to files in the order in which they were written.
#pragma once

#include <string>
#include <vector>

#include "formats/posix/file.hpp"

namespace jitstager::files {

/// Files that hold the same frames, one file for each rank.
using RankFiles = std::vector<Path>;

/// `*` and openPMD's `%T` stand for the timestep and `%` for the rank, as where LAMMPS wrote them.
/// Names that differ only in their numbers are put in numeric order, since a shell that expands
/// dump.* puts dump.1000 before dump.200. Throws UsageError for a name that matches nothing.
std::vector<RankFiles> expand_series(const std::vector<std::string>& names);

bool is_hdf5(const Path& path);
/// A file in ADIOS2's BP4 or BP5 format is a directory.
bool is_bp(const Path& path);

}  // namespace jitstager::files
