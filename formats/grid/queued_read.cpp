#include "formats/grid/queued_read.hpp"

namespace jitstager::grid {

JITSTAGER_DEFINE_JSON(ReadRequest, stream, step, array, slab)
JITSTAGER_DEFINE_JSON(QueuedReadReply, state, ranks, array, slabs, is_whole)

}  // namespace jitstager::grid
