// Loads a range of a frame's rows directly, so that the workers of `apply` can share a file without
// each reading all of it.
#pragma once

#include "formats/files/step_source.hpp"
#include "formats/wire/data/json.hpp"

namespace jitstager::files {

JITSTAGER_DECLARE_JSON(FrameAddress);

/// Pieces of a frame start at multiples of this.
constexpr uint64_t addressable_rows = 4096;

/// The rows from `first` up to `end` of a step that has an address, with all of `step`'s columns.
wire::Table load_rows(const InputStep& step, uint64_t first, uint64_t end);

}  // namespace jitstager::files
