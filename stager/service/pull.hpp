// Gets a requested block's values within a stager's reach.
#pragma once

#include <functional>

#include "formats/wire/block.hpp"
#include "stager/service/tap_server.hpp"

namespace jitstager::stager {

/// The memory that a stager needs for the block, at worst.
uint64_t memory_for(const wire::Frame& frame, bool mapped);

/// Maps the tap's own buffers, which stay as they are until the step is released.
wire::Block map_block(const wire::Frame& frame, const posix::File& memory);

/// Copies the values with fi_read. `done` is not called if the tap is lost first.
void read_block(const wire::Frame& frame, TapServer& taps, TapId tap,
                std::function<void(wire::Block)> done);

}  // namespace jitstager::stager
