// Where an openPMD file keeps its iterations and their species.
#pragma once

#include <map>

#include "formats/files/hdf5/node.hpp"

namespace jitstager::files {

/// Opens `path` below `from`, or returns nullopt if a group on the way is missing. An empty path,
/// "/" or "./" leads to `from` itself.
std::optional<h5::Node> follow(const h5::Node& from, const std::string& path);

/// The paths of a file's iterations, by their numbers. An iteration that has no number, as in a
/// BeamPhysics file of one bunch, gets `unnumbered`. Throws Error if the file is not openPMD.
std::map<uint64_t, std::string> iterations_of(const h5::Node& file, uint64_t unnumbered);

/// The groups of an iteration's species, by their names.
std::map<std::string, h5::Node> species_of(const h5::Node& file, const h5::Node& iteration);

bool is_beam_physics(const h5::Node& file);

}  // namespace jitstager::files
