// A checksum of all of a step file's bytes that its columns' own checksums do not cover.
#pragma once

#include <vector>

#include "formats/posix/file.hpp"
#include "formats/wire/data/json.hpp"

namespace jitstager::files {

struct Seal {
  /// The offset and size of each column and array, or of each run of their compressed chunks.
  using Extents = std::vector<std::pair<uint64_t, uint64_t>>;

  Extents columns;
  uint64_t checksum = 0;

  /// Reads only what lies outside `columns`.
  static Seal of(const Path& path, Extents columns);
};

JITSTAGER_DECLARE_JSON(Seal);

}  // namespace jitstager::files
