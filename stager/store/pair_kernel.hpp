// Runs an operator's PAIR function on stored records.
#pragma once

#include "stager/control/launch.hpp"
#include "stager/cook/kernel_cache.hpp"
#include "stager/transform/bonds.hpp"

namespace jitstager::stager {

/// Empty if the step's operator has no PAIR. `input` is the columns that the operator was given.
/// The leader's `faults` get those of all stagers. It and the result throw UsageError, on all
/// alike.
PairJudge make_pair_judge(Communicator& communicator, const files::StepHeader& header,
                          const wire::Schema& input, const Launch& launch, KernelCache& kernels,
                          wire::Faults& faults);

/// Throws UsageError unless all that PAIR reads is stored, with the type that it came with.
void check_pair_columns(const jit::Compilation& compilation, const wire::Schema& input,
                        const wire::Schema& stored);

}  // namespace jitstager::stager
