// A step's side file holds the auxiliary datasets that no step file does: its remembered values,
// which must outlast --keep-last, and the profiles of a step that has no step file.
#pragma once

#include "formats/files/step_header.hpp"
#include "formats/wire/run/run_directory.hpp"

namespace jitstager::files {

constexpr uint32_t side_format_version = 1;

/// Writes the file whole and synced, or not at all.
void write_side_file(const Path& path, const std::vector<Dataset>& datasets);
/// Throws Error if it is absent or damaged.
std::vector<Dataset> read_side_file(const Path& path);

}  // namespace jitstager::files
