// Runs an operator's PAIR function on stored records.
#pragma once

#include "stager/control/launch.hpp"
#include "stager/cook/kernel_cache.hpp"
#include "stager/transform/bonds.hpp"

namespace jitstager::stager {

/// Collective, as is calling the result. Returns an empty function if the step's operator has no
/// PAIR. `input` has the columns that the operator was given. All stagers' faults are added to
/// `faults` on stager 0. If either call throws TransformFailure, it does so on every stager.
PairJudge make_pair_judge(Communicator& communicator, const files::StepHeader& header,
                          const wire::Schema& input, const Launch& launch, KernelCache& kernels,
                          wire::Faults& faults);

/// Finds a column that PAIR reads, and that is not stored with the type that it came with.
Misfit pair_columns_misfit(const jit::Compilation& compilation, const wire::Schema& input,
                           const wire::Schema& stored);

}  // namespace jitstager::stager
