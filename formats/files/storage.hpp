// The launch's choices about how values are stored.
#pragma once

#include <cstdint>
#include <map>
#include <string>

#include "formats/grid/chunks.hpp"
#include "formats/wire/data/table.hpp"

namespace jitstager::files {

using grid::Compression;

/// The absolute error that is allowed, by column or array.
using Precision = std::map<std::string, double>;

struct Storage {
  Compression compression = Compression::none;
  Precision precision;
};

/// Rounds each listed floating-point column to a multiple of the largest power of two that keeps
/// within its error. That clears the low bits, which then compress to nothing.
wire::Table round_to_precision(const wire::Table& table, const Precision& precision);

/// The error that is allowed in a floating-point array. It is given for the array, or else for its
/// record, as "E" is for "E/y".
std::optional<double> precision_of(const grid::Array& array, const Precision& precision);

}  // namespace jitstager::files
