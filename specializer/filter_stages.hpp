// Orders a filter's tests, and groups them into stages between which the undecided records are
// packed. Tests are taken to be independent of each other.
#pragma once

#include <span>

#include "formats/wire/messages/messages.hpp"

namespace jitstager::specializer {

/// As wire::Variant has them. There are none if it is best to run all tests on all records.
std::vector<uint32_t> best_stages(std::span<const wire::TestCost> tests);

/// The time that the tests would take for each record of a block.
double expected_seconds(std::span<const wire::TestCost> tests, const std::vector<uint32_t>& stages);

}  // namespace jitstager::specializer
