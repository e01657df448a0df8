// Finishes a block at the stager: runs the operator on whatever is still raw, with the kernel that
// a tap would have used, and tallies the result.
#pragma once

#include "formats/wire/block.hpp"
#include "stager/control/launch.hpp"
#include "stager/pipeline/kernel_shelf.hpp"
#include "stager/pipeline/tally.hpp"

namespace jitstager::stager {

struct CookedBlock {
  Tally tally;
  std::vector<wire::Table> tables;  ///< None is empty.
};

/// A block that the operator does not fit comes back unfiltered and marked.
CookedBlock cook(const wire::Block& block, const wire::Version& version, const Launch& launch,
                 KernelShelf& kernels);

/// The plan for records that have been packed, as in a raw block or a file.
jit::KernelPlan plan_for_packed(const wire::Operator& op, const wire::Schema& schema,
                                const wire::StepInfo& info, wire::Strategy strategy);

}  // namespace jitstager::stager
