// Gives our own descriptions of a step to a tap, through the C interface. Each function throws
// Error if the tap fails.
#pragma once

#include <smarttap.h>

#include "formats/grid/array_writes.hpp"
#include "formats/wire/data/step.hpp"

namespace jitstager::apps {

void check_call(smarttap* tap, int code);
void begin_step(smarttap* tap, const wire::StepInfo& info);
/// Gives a column's unit and openPMD name, after smarttap_field has given the column.
void describe_column(smarttap* tap, const wire::Column& column);
void declare_array(smarttap* tap, const grid::Array& array);
/// Writes the part of the cells that lies in `share`. They must be packed in C order.
void write_cells(smarttap* tap, const std::string& array, const grid::Cells& cells,
                 const grid::Slab& share);

}  // namespace jitstager::apps
