// Everything but the records of some consecutive blocks of one step. Each block starts with its
// own; they are appended in rank order, within a stager and then across stagers, and stager 0 makes
// the step's header from the result.
#pragma once

#include <vector>

#include "formats/features/summary.hpp"
#include "formats/files/checksum.hpp"
#include "formats/files/step_summary.hpp"

namespace jitstager::stager {

struct StepMetadata {
  struct Declared {
    grid::Array array;
    std::vector<grid::Array> stored;  ///< What its operator makes of it.
    uint32_t rank = 0;                ///< The first rank that declared it.
  };

  files::StepSummary summary;
  wire::StepInfo info;
  uint32_t rank = 0;  ///< The rank that `info` and `schema` are from.
  wire::Schema schema;
  std::vector<files::Checksum> checksums;
  std::string problem;                 ///< If set, the step cannot be stored.
  bool was_dropped_when_full = false;  ///< The problem is only that --when-full has dropped it.
  std::string remark;                  ///< If set, it is printed as a warning.

  wire::Schema input;
  std::optional<features::Summary> feature_summary;
  bool is_only_summarised =
      false;             ///< Some block waits for the step's own features, to be cooked again.
  bool is_held = false;  ///< Some block is still at its tap, which has only reported on it.
  /// The C source of the kernels that ran, by its hash. A source is left empty once stager 0 has
  /// received it.
  std::map<std::string, std::string> kernels;

  files::Timing timing;
  uint32_t blocks = 1;
  double least_blocked = 0;
  double total_blocked = 0;
  /// The kernel's cost in the block that blocked its rank longest.
  wire::KernelCost kernel_cost;
  uint64_t kernel_cost_records = 0;  ///< The records in that block.
  double cook_seconds = 0;
  double interval_began = 0;  ///< These three are wall times.
  double began = 0;
  double ready = 0;

  std::map<std::string, Declared> arrays;
  std::string array_mismatch;  ///< Why some array is kept as it came.
  wire::Faults cell_faults;
  /// The step has no columns, and `input` and `feature_summary` describe the cells of its arrays.
  bool summarises_cells = false;
  std::vector<uint64_t> taps;  ///< The ids of the blocks' taps. Empty if the blocks come from none.

  /// Merges in the blocks of the ranks that follow. If they disagree with these, it sets `problem`.
  void append(const StepMetadata& later);
  /// The timing of a step that is stored at the wall time `now`.
  files::Timing timing_at(double now) const;
};

JITSTAGER_DECLARE_JSON(StepMetadata);

/// Joins the metadata of consecutive blocks, starting from none.
inline void append(std::optional<StepMetadata>& joined, const StepMetadata& later) {
  if (joined) {
    joined->append(later);
  } else {
    joined = later;
  }
}

}  // namespace jitstager::stager
