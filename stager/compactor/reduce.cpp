#include "stager/compactor/reduce.hpp"

#include "formats/grid/chunks.hpp"
#include "formats/grid/coarsen.hpp"
#include "stager/control/transforms.hpp"

namespace jitstager::stager {
namespace {

/// About this many fine cells are gathered at a time.
constexpr int64_t fine_cells_at_once = 1 << 19;

/// The stagers take tiles of the coarse array in turn. Each gathers the fine cells of its tile in
/// rank order, as the compactor does.
grid::Array coarsen(Communicator& communicator, const grid::Array& array, int64_t factor,
                    const grid::ArrayWrites& writes, grid::ArrayWrites& into) {
  const grid::Coarsening coarsening(array, factor);
  const grid::Array& coarse = coarsening.coarse();
  const grid::Tiling tiles = grid::Tiling::of_slabs(
      coarse, std::max<int64_t>(fine_cells_at_once / coarsening.cells_in_block(), 1));
  into.arrays[coarse.name] = {coarse};
  for (int64_t round = 0; round < tiles.count(); round += communicator.size()) {
    std::vector<std::string> messages(communicator.size());
    for (uint32_t to = 0; to < communicator.size() && round + to < tiles.count(); ++to) {
      const grid::Slab blocks = coarsening.blocks_of(slab_of_tile(coarse, tiles, round + to));
      grid::pack_cells(writes.within(array.name, blocks), messages[to]);
    }
    messages = communicator.exchange(std::move(messages));
    if (round + communicator.rank() >= tiles.count()) continue;
    std::vector<grid::Cells> parts;
    for (std::string& message : messages) {
      char* next = message.data();
      unpack_cells(array, next, parts);
    }
    const grid::Slab tile = slab_of_tile(coarse, tiles, round + communicator.rank());
    grid::ArrayWrites gathered;
    const grid::Cells fine = gathered.add(array, coarsening.blocks_of(tile));
    fill(fine, array.fill);
    for (const grid::Cells& part : parts) copy_common(part, fine);
    coarsening.average(fine, into.add(coarse, tile));
  }
  return coarse;
}

/// The cells may lie in a tap's buffer, so they are rounded in a copy.
void round_cells(const grid::Array& array, double error, grid::ArrayWrites& writes) {
  for (grid::Cells& cells : writes.arrays[array.name].cells) {
    const wire::Table copy = wire::Table::allocate({{array.name, array.type}}, volume(cells.slab));
    copy_common(cells, grid::Cells::packed(cells.slab, copy.columns[0], cells.width));
    const wire::Table rounded = files::round_to_precision(copy, {{array.name, error}});
    cells = grid::Cells::packed(cells.slab, rounded.columns[0], cells.width);
    writes.owners.push_back(rounded.owner);
  }
}

}  // namespace

bool is_reduced(const grid::Array& array, const wire::Operator& op, const files::Storage& storage) {
  return coarsening_of(operator_for(array, op)) > 1 ||
         files::precision_of(array, storage.precision);
}

grid::ArrayWrites reduce_arrays(Communicator& communicator, files::StepHeader& header,
                                grid::ArrayWrites writes) {
  for (grid::Array& array : header.summary.arrays) {
    if (const int64_t factor = coarsening_of(operator_for(array, header.version.op)); factor > 1) {
      grid::ArrayWrites fine;
      fine.arrays.insert(writes.arrays.extract(array.name));
      array = coarsen(communicator, array, factor, fine, writes);
    }
    if (const auto error = files::precision_of(array, header.storage.precision))
      round_cells(array, *error, writes);
  }
  settle_paths(header.summary.arrays);
  return writes;
}

}  // namespace jitstager::stager
