// What the Storer needs from the process that owns the run's directory. RunState implements it, and
// a worker of `apply` implements it by asking its master.
#pragma once

#include "formats/files/step_header.hpp"
#include "stager/features/feature_reduction.hpp"

namespace jitstager::stager {

class Registry {
 public:
  virtual ~Registry() = default;

  /// Returns the header to store the step with, or nullopt if the step has been journalled as a gap
  /// instead.
  virtual std::optional<files::StepHeader> validate(const StepMetadata& metadata,
                                                    const StepFeatures& step_features) = 0;
  /// Reserves that many bytes in the pack for the caller, and returns their offset.
  virtual uint64_t claim_room(uint64_t bytes) = 0;
  virtual void note_stored(const files::StepSummary& summary) = 0;
};

}  // namespace jitstager::stager
