// Finishes a block's arrays at the stager: runs each one's operator on the cells that are still
// raw.
#pragma once

#include "stager/cook/cook.hpp"

namespace jitstager::stager {

struct CellInput {
  const wire::Frame& frame;
  const wire::Table& bytes;  ///< The block's section of cells.
  const wire::Version& version;
  const features::FeaturesPointer& known;
  const Launch& launch;
  const Path& scratch;
};

/// Adds the arrays to a block whose records are cooked. If the block has no columns, the stream's
/// own snippet summarises the cells of the arrays that it names. Returns false if the block must
/// wait for its step's feature set.
bool cook_cells(const CellInput& input, KernelCache& kernels, CookedBlock& block);

/// Throws UsageError unless what a stream's operator does to arrays fits those that are known.
void prove_for_cells(const wire::Operator& op, const std::vector<grid::Array>& arrays,
                     const wire::StepInfo& info, KernelCache& kernels);

}  // namespace jitstager::stager
