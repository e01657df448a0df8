// Finishes a block at the stager: runs the operator on whatever is still raw, with the kernel that
// a tap would have used, and fills in the block's metadata.
#pragma once

#include "formats/features/feature_set.hpp"
#include "formats/files/step_data.hpp"
#include "formats/wire/messages/block.hpp"
#include "stager/control/launch.hpp"
#include "stager/cook/kernel_cache.hpp"
#include "stager/cook/step_metadata.hpp"

namespace jitstager::stager {

struct CookedBlock {
  StepMetadata metadata;
  files::StepData data;  ///< What is kept. None of its tables is empty.
  /// The per-record values that features summarise ("subjects"), kept to answer range queries for
  /// quantiles. `own_subjects` are those of the records that were cooked here, and `tap_subjects`
  /// those of the records that the tap cooked. The latter has no columns if the tap did not send
  /// them.
  std::optional<wire::Table> own_subjects;
  std::optional<wire::Table> tap_subjects;
};

/// `known` is the step's feature set, or null if that has not arrived. Returns nullopt if the block
/// must wait for it. If the step needs its own features first, the block is only summarised and
/// must be cooked again. If the operator does not fit, the block is kept unfiltered, and its
/// summary says why.
std::optional<CookedBlock> cook(const wire::Block& block, const wire::Version& version,
                                const features::FeaturesPointer& known, const Launch& launch,
                                KernelCache& kernels, const Path& scratch = {});

/// What is known of a block that its tap holds back.
StepMetadata metadata_of(const wire::Held& held, const wire::Version& version);

/// The block that a tap would send raw for these values. `frame` must have no sections yet.
wire::Block raw_block(wire::Frame frame, const files::StepData& data);

/// The plan for records that have been packed, as in a raw block or a file.
jit::KernelPlan plan_for_packed(const wire::Operator& op, const wire::Schema& schema,
                                const wire::StepInfo& info, wire::Strategy strategy);

}  // namespace jitstager::stager
