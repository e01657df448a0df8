// Finishes a block's writes to arrays at the stager, as cook.hpp does its records.
#pragma once

#include "formats/grid/array_writes.hpp"
#include "stager/control/launch.hpp"
#include "stager/cook/kernel_cache.hpp"
#include "stager/cook/step_metadata.hpp"

namespace jitstager::stager {

/// `bytes` is the block's section of cells. The block's arrays, faults and problems are added to
/// `metadata`. An array that its operator does not fit is kept unchanged.
grid::ArrayWrites cook_cells(const wire::Frame& frame, const wire::Table& bytes,
                             const wire::Version& version, const Launch& launch,
                             KernelCache& kernels, const Path& scratch, StepMetadata& metadata);

/// Throws UsageError unless the operator fits the array. If `array` is null, the operator is
/// checked against guessed columns.
void prove_for_cells(const wire::Operator& op, const grid::Array* array, const wire::StepInfo& info,
                     KernelCache& kernels);

}  // namespace jitstager::stager
