#include "apps/apply/job.hpp"

#include "formats/wire/run/run_directory.hpp"

namespace jitstager::files {
JITSTAGER_DEFINE_JSON(InputStep, stream, index, info, schema, rows, address, began, interval_began)
}  // namespace jitstager::files

namespace jitstager::apps {

JITSTAGER_DEFINE_JSON(Job, inputs, columns, steps, timesteps, piece_rows, is_post, fingerprints,
                      only)
JITSTAGER_DEFINE_JSON(Task, frame, input, step, version, needs_feature_set, pieces, piece)

namespace request {
JITSTAGER_DEFINE_JSON(NextTask, failure)
JITSTAGER_DEFINE_JSON(ShareFeatures, for_next_step)
JITSTAGER_DEFINE_JSON(Validate, metadata, step_features)
JITSTAGER_DEFINE_JSON(ClaimRoom, bytes)
JITSTAGER_DEFINE_JSON(NoteStored, summary)
}  // namespace request

Path piece_file(const stager::Launch& launch, const Task& task, uint32_t piece) {
  return wire::spill_file(pieces_directory(launch), task.input.stream, piece, task.step);
}

}  // namespace jitstager::apps
