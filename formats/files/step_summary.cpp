#include "formats/files/step_summary.hpp"

#include <fmt/format.h>

namespace jitstager::files {

JITSTAGER_DEFINE_JSON(Part, stager, rows)
JITSTAGER_DEFINE_JSON(Timing, blocked, queued, pulled, processed, stored, time_to_data,
                      since_interval, transformed, deliberated, stager_cpu, least_blocked,
                      mean_blocked, began)
JITSTAGER_DEFINE_JSON(StepSummary, stream, step, timestep, records_in, records_out, version,
                      parameters, placement, transport, faults, mismatch, bytes_moved, bytes_stored,
                      timing, features, features_used, features_step, kernels, seal, untransformed,
                      derived_from, spilled_as, only_streamed, arrays, compaction, parts,
                      part_directory, pack_offset, bytes_in, simulation, local_step, is_openpmd)
JITSTAGER_DEFINE_JSON(Gap, stream, step, timestep, reason)

Path part_name(const StepSummary& step, uint32_t stager) {
  return Path(step.part_directory) / fmt::format("{}/{}_{:06}.h5", stager, step.stream, step.step);
}

}  // namespace jitstager::files
