// Histograms and binned means of a step's stored records, which become auxiliary datasets.
#pragma once

#include "stager/transform/context.hpp"

namespace jitstager::stager {

/// Collective. Adds the datasets to `context.auxiliary`.
void add_binning(TransformContext& context, const wire::Table& table, const Binning& binning);

}  // namespace jitstager::stager
