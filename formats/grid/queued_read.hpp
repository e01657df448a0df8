// The request and reply with which a reader gets array cells that a stager has queued but not yet
// stored.
#pragma once

#include "formats/grid/array.hpp"

namespace jitstager::grid {

struct QueuedReadReply;

struct ReadRequest {
  using Reply = QueuedReadReply;
  std::string stream;
  uint64_t step = 0;
  std::string array;
  std::vector<int64_t> slab;  ///< Empty to ask only what the array is.
};

/// One stager's answer. The cells of its slabs follow, packed in C order.
struct QueuedReadReply {
  /// Whether the step has yet to arrive, is in the stager's queue, or has already left it.
  enum class State : uint8_t { pending, queued, settled };

  State state = State::pending;
  uint32_t ranks = 0;
  std::optional<Array> array;  ///< Set if one of the stager's taps has declared the array.
  std::vector<int64_t> slabs;
  bool is_whole = false;  ///< The slabs cover the whole request.
};

JITSTAGER_DECLARE_JSON(ReadRequest);
JITSTAGER_DECLARE_JSON(QueuedReadReply);

}  // namespace jitstager::grid
