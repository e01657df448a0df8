// Builds the fix as a plugin for one LAMMPS binary, tries it there, and keeps it in the cache.
#pragma once

#include "apps/tools/lammps/binary.hpp"

namespace jitstager::apps {

struct Plugin {
  Path directory;       ///< For LAMMPS_PLUGIN_PATH. Empty if there is no plugin.
  std::string why_not;  ///< It also says how to get one.
};

/// `headers` is what --headers names, or empty to look beside the binary.
Plugin find_or_build_plugin(const LammpsBinary& binary, const Path& headers, bool is_one_of_many);

/// The variables with which LAMMPS loads the plugin, besides any of the user's own.
posix::Environment variables_to_load(const Path& plugin_directory);

}  // namespace jitstager::apps
