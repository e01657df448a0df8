// Tables and quantities for people to read.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "formats/posix/console.hpp"
#include "formats/wire/data/operator.hpp"

namespace jitstager::apps {

/// Writes to standard output at once, and throws Error if it cannot.
void print(std::string_view text);

/// The first row is the heading. Cells that start with a digit or sign are set to the right.
std::string format_table(const std::vector<std::vector<std::string>>& rows);

std::string format_bytes(double bytes);
std::string format_seconds(double seconds);
std::string format_share(uint64_t part, uint64_t whole);

/// One line: the expression or file, and what is set.
std::string describe(const wire::Version& version);

}  // namespace jitstager::apps
