// What storing a step needs of the run's one owner: the run state, or a worker's line to it.
#pragma once

#include "formats/files/step_header.hpp"
#include "stager/features/feature_reduction.hpp"

namespace jitstager::stager {

class Registry {
 public:
  virtual ~Registry() = default;

  /// The header to store the step with; nothing if it has been journalled as a gap instead.
  virtual std::optional<files::StepHeader> validate(const StepMetadata& metadata,
                                                    const StepFeatures& step_features) = 0;
  /// The offset of that many bytes in the pack, which nobody else will write.
  virtual uint64_t claim_room(uint64_t bytes) = 0;
  virtual void note_stored(const files::StepSummary& summary) = 0;
};

}  // namespace jitstager::stager
