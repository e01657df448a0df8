// Groups a step's rows into pieces, and lists those in the annex.
#pragma once

#include "stager/transform/context.hpp"

namespace jitstager::stager {

/// Rows keep their order within a piece. With an overlap, a record is repeated in each piece that
/// it is near, and marked there in a new column.
wire::Table partition_rows(TransformContext& context, wire::Table table,
                           const Partition& partition);

}  // namespace jitstager::stager
