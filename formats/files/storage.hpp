// The launch's choices about how values are stored.
#pragma once

#include <cstdint>
#include <map>
#include <string>

#include "formats/wire/data/table.hpp"

namespace jitstager::files {

enum class Compression : uint8_t { none, deflate, zstd };

/// The absolute error that is allowed, by column.
using Precision = std::map<std::string, double>;

struct Storage {
  Compression compression = Compression::none;
  Precision precision;
};

/// Rounds each listed floating-point column to a multiple of the largest power of two that keeps
/// within its error. That clears the low bits, which then compress to nothing.
wire::Table round_to_precision(const wire::Table& table, const Precision& precision);

}  // namespace jitstager::files
