// The steps that JITStager has stored, as input.
#pragma once

#include "formats/files/step_source.hpp"

namespace jitstager::files {

/// Whether the path is a step file, or a file that `export --to openpmd` has written.
bool is_own_file(const Path& path);
/// Whether the directory has a journal, a pack, or step files of ours.
bool is_run(const Path& directory);

/// Gives the steps in order of their numbers, so that the streams advance together. Superseded
/// steps are left out.
std::unique_ptr<StepSource> open_run(const Path& directory);
std::unique_ptr<StepSource> open_own_file(const Path& path);

}  // namespace jitstager::files
