// Finds what an operator asks of a step that lacks a box or a time, and so gets as NaN.
#pragma once

#include <string>
#include <vector>

#include "formats/wire/data/operator.hpp"
#include "formats/wire/data/schema.hpp"
#include "formats/wire/data/step.hpp"

namespace jitstager::jit {

/// Warnings, each to follow the step's name, as in "has no box, so ...". They go by the snippet's
/// text, since the stager that warns has no kernel for the blocks that taps have filtered.
std::vector<std::string> absent_values(const wire::Operator& op, const wire::StepInfo& info,
                                       const wire::Schema& input);

}  // namespace jitstager::jit
