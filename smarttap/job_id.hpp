// Tells the ranks of one parallel job from those of another that opens the same stream at the same
// time. Taps make no collective call, so they go by what the job's launcher puts in the
// environment.
#pragma once

#include <cstdint>

namespace jitstager::tap {

/// A hash that is the same at all of a stream's `ranks`, or 0 if the job cannot be told.
uint64_t job_id(uint32_t ranks);

}  // namespace jitstager::tap
