// Histograms and binned means of a step's stored records, for its annex.
#pragma once

#include "stager/transform/context.hpp"

namespace jitstager::stager {

void add_binning(TransformContext& context, const wire::Table& table, const Binning& binning);

}  // namespace jitstager::stager
