// The interface of a layer in the scheduler's stack, and the inputs that a layer decides on. Times
// are seconds on any one clock.
#pragma once

#include <memory>
#include <optional>
#include <vector>

#include "formats/wire/messages/messages.hpp"

namespace jitstager::stager {

/// A block that waits to be pulled.
struct Request {
  uint64_t step = 0;
  uint32_t rank = 0;
  uint32_t ranks = 1;
  int64_t timestep = 0;
  std::vector<wire::Attribute> attributes;
  uint64_t bytes = 0;
  uint64_t memory = 0;  ///< What the stager needs for it, until its step is stored.
  double arrived = 0;
  uint64_t granted = 0;         ///< A block may be pulled in several portions.
  bool can_be_written = false;  ///< Its rows are known, so it can be written on arrival.
};

struct Situation {
  double now = 0;
  uint32_t in_flight = 0;  ///< Portions being read; at most one of each block.
  uint64_t bytes_in_flight = 0;
  uint64_t memory_free = 0;
  std::optional<wire::Phases> phases;  ///< Those of the request's tap, if it marks them.
  bool is_next = true;                 ///< Every block before it in the stack's order has begun.

  /// The seconds until the compute phase ends; 0 outside one, and infinite if there are no marks.
  double compute_left() const;
};

/// A portion that has arrived. `seconds` counts from the arrival before it, or from when the link
/// stopped being idle if that is later.
struct FinishedPull {
  uint64_t bytes = 0;
  double seconds = 0;
};

class Layer {
 public:
  static constexpr uint64_t all = UINT64_MAX;

  virtual ~Layer() = default;

  /// How many more of the request's bytes may be pulled now.
  virtual uint64_t allowance(const Request& request, const Situation& situation) = 0;
  /// These two are called for every portion, even one that was granted without asking the layer.
  virtual void note_grant(uint64_t /*bytes*/, double /*now*/) {}
  virtual void note_pull(const FinishedPull& /*pull*/) {}
};

}  // namespace jitstager::stager
