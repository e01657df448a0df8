// Groups a step's rows into pieces, and lists the pieces in auxiliary datasets.
#pragma once

#include "stager/transform/context.hpp"

namespace jitstager::stager {

/// Collective. Rows keep their order within a piece. With an overlap, a record is repeated in each
/// piece that it is near, and marked there in a new column.
wire::Table partition_rows(TransformContext& context, wire::Table table,
                           const Partition& partition);

}  // namespace jitstager::stager
