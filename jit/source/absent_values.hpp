// Warns when a snippet reads the box or the time of a step that has none, and so gets NaN.
#pragma once

#include <string>
#include <vector>

#include "formats/wire/data/operator.hpp"
#include "formats/wire/data/schema.hpp"
#include "formats/wire/data/step.hpp"

namespace jitstager::jit {

/// Returns warnings that are each meant to follow the step's name, as in "has no box, so ...". They
/// are based on the snippet's text, since a stager has no kernel for blocks that taps have cooked.
std::vector<std::string> absent_values(const wire::Operator& op, const wire::StepInfo& info,
                                       const wire::Schema& input);

}  // namespace jitstager::jit
