// Cooks a step whose blocks are all in this process, as the stagers together would.
#pragma once

#include "stager/pipeline/cook.hpp"
#include "stager/pipeline/deliberation.hpp"

namespace jitstager::stager {

struct CookedStep {
  Tally tally;
  std::vector<wire::Table> tables;
  QueuedWrites writes;
  Findings findings;
  features::KnowledgePointer used;  ///< The briefing that it was cooked with in the end.
  features::KnowledgePointer next;
};

/// `blocks` are in rank order, and `known` is the step's briefing.
CookedStep cook_step(const std::vector<wire::Block>& blocks, const wire::Version& version,
                     features::KnowledgePointer known, const Launch& launch, KernelShelf& kernels);

}  // namespace jitstager::stager
