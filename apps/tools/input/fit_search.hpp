// Refuses an operator that fits no step near the start of recorded input.
#pragma once

#include "apps/tools/input/input.hpp"
#include "stager/control/launch.hpp"
#include "stager/cook/kernel_cache.hpp"

namespace jitstager::apps {

/// The step's columns; or if it has none, those of the cells that the snippet names.
wire::Schema columns_seen_by(const wire::Operator& op, const files::InputStep& step);

/// `first` is the input's first step. If the user `expects_mismatches`, as --on-mismatch says, an
/// operator is refused only once the whole input has been searched. Throws UsageError.
void refuse_misfits(const InputOptions& input, bool expects_mismatches,
                    const stager::Launch& launch, const files::InputStep& first,
                    stager::KernelCache& kernels);

}  // namespace jitstager::apps
