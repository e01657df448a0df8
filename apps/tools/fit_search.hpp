// Refuses an operator that fits no step near the start of recorded input.
#pragma once

#include "apps/tools/input.hpp"
#include "stager/control/launch.hpp"
#include "stager/pipeline/kernel_shelf.hpp"

namespace jitstager::apps {

/// `first` is the input's first step. Throws UsageError.
void refuse_misfits(const Options& options, const stager::Launch& launch,
                    const files::InputStep& first, stager::KernelShelf& kernels);

}  // namespace jitstager::apps
