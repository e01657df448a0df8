// Writes a step's arrays, from all stagers' queues. Each array is cut into aligned tiles, which the
// stagers take in turn: the others send a tile's stager their cells of it, and it paints them in
// rank order over the fill value.
#pragma once

#include <set>

#include "formats/features/tag.hpp"
#include "stager/compactor/queue.hpp"
#include "stager/transform/communicator.hpp"

namespace jitstager::stager {

struct FlushOptions {
  bool buffers = true;  ///< A tile is one write, and not one for each run of cells that came.
  bool morphs = true;   ///< What is overwritten is dropped before it is moved.
  uint64_t tile_bytes = 4 << 20;
  std::set<std::string> tagged;
};

struct Flushed {
  std::vector<uint64_t> checksums;
  std::map<std::string, std::vector<features::Tag>> tags;  ///< One for each tile.
  std::map<std::string, uint64_t> counts;
};

/// Takes bytes at an offset from an array's first cell.
using CellWriter = std::function<void(size_t array, uint64_t offset, std::string_view bytes)>;

/// The leader gets the result for the whole team.
Flushed flush_arrays(Communicator& communicator, const std::vector<grid::Array>& arrays,
                     const QueuedWrites& queued, const FlushOptions& options,
                     const CellWriter& write);

}  // namespace jitstager::stager
