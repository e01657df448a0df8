// Gets a requested block's values within a stager's reach, in the portions that the scheduler
// grants.
#pragma once

#include <functional>

#include "formats/wire/data/table_pool.hpp"
#include "formats/wire/messages/block.hpp"
#include "stager/cook/step_metadata.hpp"
#include "stager/scheduler/scheduler.hpp"
#include "stager/service/tap_server.hpp"

namespace jitstager::stager {

Request request_for(const wire::Frame& frame, bool mapped, double now);

/// What a request says of its rows and columns, which is all of them if it can_be_written.
StepMetadata count_rows(const wire::Frame& frame);

/// Maps the tap's own buffers, or its spill file, which stay as they are until the step is
/// released.
wire::Block map_block(const wire::Frame& frame, const posix::File& memory);

/// Room for the values that fi_read will bring, in files in `scratch` unless that is empty.
wire::Block allocate_block(const wire::Frame& frame, wire::TablePool& pool, const Path& scratch);

/// Copies a portion of the values with fi_read. `done` is not called if the tap is lost first.
void read_portion(const wire::Block& block, const Grant& grant, TapServer& taps, TapId tap,
                  std::function<void()> done);

}  // namespace jitstager::stager
