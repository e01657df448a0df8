// What is known of a run of consecutive blocks of one step. Tallies join in rank order, within a
// stager and then across them, into what the step's header needs.
#pragma once

#include <vector>

#include "formats/files/checksum.hpp"
#include "formats/files/step_summary.hpp"

namespace jitstager::stager {

struct Tally {
  files::StepSummary summary;
  wire::StepInfo info;
  uint32_t rank = 0;  ///< The one that `info` and `schema` are from.
  wire::Schema schema;
  std::vector<files::Checksum> checksums;
  std::string problem;  ///< If set, the step cannot be stored.
  std::string remark;   ///< Worth a warning.

  files::Timing timing;
  double interval_began = 0;  ///< These three are wall times.
  double began = 0;
  double ready = 0;

  void append(const Tally& later);
  /// The timing of a step that is stored at the wall time `now`.
  files::Timing timing_at(double now) const;
};

JITSTAGER_DECLARE_JSON(Tally);

}  // namespace jitstager::stager
