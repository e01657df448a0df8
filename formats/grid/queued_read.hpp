// What a reader and a stager say to each other about cells that have yet to reach storage.
#pragma once

#include "formats/grid/array.hpp"

namespace jitstager::grid {

struct ReadRequest {
  std::string stream;
  uint64_t step = 0;
  std::string array;
  std::vector<int64_t> slab;  ///< Empty to ask only what the array is.
};

/// One stager's answer. The cells of its slabs follow, packed in C order.
struct QueuedReadReply {
  enum class State : uint8_t { pending, queued, settled };

  State state = State::pending;
  uint32_t ranks = 0;
  std::optional<Array> array;  ///< If one of the stager's taps has declared it.
  std::vector<int64_t> slabs;
  bool is_whole = false;  ///< They cover the read.
};

JITSTAGER_DECLARE_JSON(ReadRequest);
JITSTAGER_DECLARE_JSON(QueuedReadReply);

}  // namespace jitstager::grid
