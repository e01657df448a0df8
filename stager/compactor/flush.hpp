// Writes a step's arrays from all stagers' queues. Each array is cut into aligned tiles, which are
// assigned to the stagers in rotation. A tile's stager receives the others' cells of it, and copies
// them in rank order over the fill value.
#pragma once

#include <set>

#include "formats/features/tag.hpp"
#include "formats/grid/array_writes.hpp"
#include "stager/transform/communicator.hpp"

namespace jitstager::stager {

struct FlushOptions {
  bool buffers = true;  ///< Write each tile with one call, and not with one for each run of cells.
  bool morphs = true;   ///< Drop overwritten cells before they are sent to another stager.
  uint64_t tile_bytes = 4 << 20;
  /// Makes the tiles the chunks of a compressed array, whatever `tile_bytes` says. It needs
  /// `buffers`.
  bool writes_chunks = false;
  std::set<std::string> tagged;
};

struct Flushed {
  std::vector<uint64_t> checksums;
  std::map<std::string, std::vector<features::Tag>> tags;  ///< One for each tile.
  std::map<std::string, uint64_t> counts;
};

/// Writes bytes to the file, at an offset from the array's first cell.
using CellWriter = std::function<void(size_t array, uint64_t offset, std::string_view bytes)>;

/// Collective. Only stager 0's result is filled in, and it covers all stagers.
Flushed flush_arrays(Communicator& communicator, const std::vector<grid::Array>& arrays,
                     const grid::ArrayWrites& queued, const FlushOptions& options,
                     const CellWriter& write);

}  // namespace jitstager::stager
