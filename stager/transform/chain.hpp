// Runs a step through its transforms.
#pragma once

#include "stager/transform/bonds.hpp"

namespace jitstager::stager {

struct Transformed {
  wire::Table records;
  std::optional<wire::Table> bonds;
};

/// Collective. Bonds are found first, so that the other transforms can use the coordination. Bins
/// are filled before partitioning, whose overlap would count a record twice. Throws UsageError, on
/// every stager, to refuse the step.
Transformed transform(TransformContext& context, wire::Table table, const Transforms& transforms,
                      const PairJudge& judge = {});

}  // namespace jitstager::stager
