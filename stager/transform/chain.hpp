// Runs a step through its transforms.
#pragma once

#include "formats/files/step_data.hpp"
#include "stager/transform/bonds.hpp"

namespace jitstager::stager {

struct Transformed {
  files::StepData data;
  std::optional<wire::Table> bonds;
};

/// Collective. Bonds and clusters are found first, so that the other transforms can use their
/// columns. Bins are filled before partitioning, whose overlap would count a record twice. The
/// transforms must fit the records' columns. Throws TransformFailure, on every stager, if the step
/// cannot be transformed.
Transformed transform(TransformContext& context, files::StepData data, const Transforms& transforms,
                      const PairJudge& judge = {});

}  // namespace jitstager::stager
