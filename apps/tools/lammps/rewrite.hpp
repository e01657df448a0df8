// Makes the copy of a script that LAMMPS runs in its place. The user's files are never changed.
#pragma once

#include "apps/cli/options.hpp"
#include "apps/tools/lammps/script_dumps.hpp"

namespace jitstager::apps {

/// For a LAMMPS that has our fix. The commands that name `dump`, which may be null, become those
/// of apps/lammps/insertion.cpp. Returns the files' texts, or none if nothing needs a change.
std::vector<std::string> rewrite_for_fix(const Script& script, const LammpsOptions& options,
                                         const ScriptDump* dump);

/// For any LAMMPS: each rank writes a binary dump, in place of `dump` or, if that is null, of
/// `columns` as --every says. Throws UsageError for a script with which that could go wrong.
std::vector<std::string> rewrite_for_dump(const Script& script, const LammpsOptions& options,
                                          const std::vector<std::string>& columns,
                                          const ScriptDump* dump);

/// Why the fix cannot stand in for the dump; empty if it can.
std::string beyond_the_fix(const ScriptDump& dump);

}  // namespace jitstager::apps
