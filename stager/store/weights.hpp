// Runs a snippet's WEIGHT at the stagers, on the stored records, for the transforms that bin them.
#pragma once

#include "formats/files/step_header.hpp"
#include "stager/control/launch.hpp"
#include "stager/cook/kernel_cache.hpp"
#include "stager/transform/communicator.hpp"

namespace jitstager::stager {

/// Collective. Returns the weight of each of this stager's `stored` rows, or nullopt if the snippet
/// has no WEIGHT. `input` has the columns that the snippet was given. Every stager throws
/// TransformFailure if the stored columns do not determine the weights.
std::optional<std::vector<double>> weigh(Communicator& communicator,
                                         const files::StepHeader& header, const wire::Schema& input,
                                         const wire::Table& stored, const Launch& launch,
                                         KernelCache& kernels);

}  // namespace jitstager::stager
