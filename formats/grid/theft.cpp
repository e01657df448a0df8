#include "formats/grid/theft.hpp"

namespace jitstager::grid {

JITSTAGER_DEFINE_JSON(ReadRequest, stream, step, array, slab)
JITSTAGER_DEFINE_JSON(Loot, state, ranks, array, slabs, is_whole)

}  // namespace jitstager::grid
