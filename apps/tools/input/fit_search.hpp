// Refuses an operator that fits no step near the start of recorded input.
#pragma once

#include "apps/tools/input/input.hpp"
#include "stager/control/launch.hpp"
#include "stager/cook/kernel_cache.hpp"

namespace jitstager::apps {

/// `first` is the input's first step. Throws UsageError.
void refuse_misfits(const Options& options, const stager::Launch& launch,
                    const files::InputStep& first, stager::KernelCache& kernels);

}  // namespace jitstager::apps
