// Cooks a step whose blocks are all in this process, as the stagers together would.
#pragma once

#include "stager/cook/cook.hpp"
#include "stager/features/feature_reduction.hpp"

namespace jitstager::stager {

struct CookedStep {
  StepMetadata metadata;
  files::StepData data;
  StepFeatures step_features;
  features::FeaturesPointer used;  ///< The feature set that it was cooked with in the end.
  features::FeaturesPointer next;
};

/// A step's blocks in rank order, for a step that need not fit in memory at once.
struct BlockSource {
  size_t count = 0;
  std::function<wire::Block(size_t)> load;  ///< It is called once for each block in each pass.
  /// Gets what is kept of each block, in place of CookedStep::data. Only the last pass counts, so
  /// it must start over at block 0.
  std::function<void(size_t block, const wire::Block& raw, CookedBlock& cooked)> take;
};

CookedStep cook_step(const BlockSource& blocks, const wire::Version& version,
                     features::FeaturesPointer known, const Launch& launch, KernelCache& kernels);

/// `blocks` are in rank order, and `known` is the step's feature set.
CookedStep cook_step(const std::vector<wire::Block>& blocks, const wire::Version& version,
                     features::FeaturesPointer known, const Launch& launch, KernelCache& kernels);

/// The seconds that a tap would spend in the kernel for these records. A tap's buffers are warm, so
/// that is the time of a second run into the same memory. Throws UsageError for a misfit.
double time_kernel(const jit::Kernel& kernel, const wire::Version& version,
                   const wire::Frame& frame, const wire::Table& records,
                   const features::FeaturesPointer& features);

}  // namespace jitstager::stager
