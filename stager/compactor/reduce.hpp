// What is done to a step's arrays once all ranks' writes are in: --coarsen, and then --precision.
#pragma once

#include "formats/files/step_header.hpp"
#include "formats/grid/array_writes.hpp"
#include "stager/transform/communicator.hpp"

namespace jitstager::stager {

/// Whether reduce_arrays() changes the array, under its stream's operator `op`.
bool is_reduced(const grid::Array& array, const wire::Operator& op, const files::Storage& storage);

/// Collective. Returns this stager's writes to the arrays as they are to be stored, and changes the
/// header's arrays to match.
grid::ArrayWrites reduce_arrays(Communicator& communicator, files::StepHeader& header,
                                grid::ArrayWrites writes);

}  // namespace jitstager::stager
