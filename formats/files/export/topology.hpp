// The part of a LAMMPS data file that belongs to some of its atoms.
#pragma once

#include <string>
#include <vector>

namespace jitstager::files {

/// Returns a data file of atom style `full` with the atoms `ids`, which are sorted, and the bonds,
/// angles, dihedrals and impropers among them. `text` is the whole system's data file, and `name`
/// is for messages. Throws Error if it cannot be read or lacks one of the atoms.
std::string topology_of(const std::vector<int64_t>& ids, std::string_view text,
                        const std::string& name);

}  // namespace jitstager::files
