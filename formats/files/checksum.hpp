// A column's checksum. Each stager computes that of its own rows, and these are then joined, with a
// result that does not depend on how the column was split. docs/formats.md defines it.
#pragma once

#include <cstdint>

#include "formats/wire/data/json.hpp"
#include "formats/wire/data/table.hpp"

namespace jitstager::files {

struct Checksum {
  uint64_t value = 0;
  uint64_t words = 0;

  static Checksum of(const wire::Table& table, size_t column);
  /// Becomes the checksum of our values followed by those of `later`.
  void append(const Checksum& later);
  /// What these values add to the checksum of a longer run, in which `words_after` follow them.
  uint64_t share(uint64_t words_after) const;
};

JITSTAGER_DECLARE_JSON(Checksum);

}  // namespace jitstager::files
