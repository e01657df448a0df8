// Groups of records that chains of short distances join, as in LAMMPS's `compute cluster/atom`.
#pragma once

#include "stager/transform/context.hpp"

namespace jitstager::stager {

/// Collective. Returns the column `cluster`, which has the least id in each record's cluster. It
/// also adds the profile `clusters`, with a bin for each size that occurs.
wire::Table find_clusters(TransformContext& context, const wire::Table& table, double cutoff);

}  // namespace jitstager::stager
