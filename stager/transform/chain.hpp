// Runs a step through its transforms.
#pragma once

#include "stager/transform/bonds.hpp"

namespace jitstager::stager {

struct Transformed {
  wire::Table records;
  std::optional<wire::Table> bonds;
};

/// Bonds come first, so that the others can use the coordination, and bins before an overlap would
/// count a record twice. Throws UsageError, on every stager, to refuse the step.
Transformed transform(TransformContext& context, wire::Table table, const Transforms& transforms,
                      const PairJudge& judge = {});

}  // namespace jitstager::stager
