// Finishes a block at the stager: runs the operator on whatever is still raw, with the kernel that
// a tap would have used, and tallies the result.
#pragma once

#include "formats/features/feature_set.hpp"
#include "formats/wire/messages/block.hpp"
#include "stager/compactor/queue.hpp"
#include "stager/control/launch.hpp"
#include "stager/cook/kernel_cache.hpp"
#include "stager/cook/step_metadata.hpp"

namespace jitstager::stager {

struct CookedBlock {
  StepMetadata metadata;
  std::vector<wire::Table> tables;  ///< None is empty.
  /// For questions about quantiles: the subjects of the records that were cooked here, and of those
  /// that the tap cooked. The latter has no columns if they are only in the tap.
  std::optional<wire::Table> own_subjects;
  std::optional<wire::Table> tap_subjects;
  QueuedWrites writes;
};

/// `known` is the step's feature set, or null if that has not come. Returns nothing if the block
/// must wait for it. A block whose step needs its own features comes back only surveyed, and one
/// that the operator does not fit unfiltered and marked.
std::optional<CookedBlock> cook(const wire::Block& block, const wire::Version& version,
                                const features::FeaturesPointer& known, const Launch& launch,
                                KernelCache& kernels, const Path& scratch = {});

/// The plan for records that have been packed, as in a raw block or a file.
jit::KernelPlan plan_for_packed(const wire::Operator& op, const wire::Schema& schema,
                                const wire::StepInfo& info, wire::Strategy strategy);

}  // namespace jitstager::stager
