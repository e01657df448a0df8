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

/// `blocks` are in rank order, and `known` is the step's feature set.
CookedStep cook_step(const std::vector<wire::Block>& blocks, const wire::Version& version,
                     features::FeaturesPointer known, const Launch& launch, KernelCache& kernels);

}  // namespace jitstager::stager
