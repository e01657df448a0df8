#include "jit/bound_cell_kernel.hpp"

#include "formats/posix/error.hpp"

namespace jitstager::jit {

KernelPlan plan_for_cells(const wire::Operator& op, const CellRecords& records,
                          const wire::StepInfo& info) {
  KernelPlan plan{op, wire::packed_layout(records.schema(), info.numeric_attribute_names())};
  plan.op.tags.clear();
  return plan;
}

Misfit cell_snippet_misfit(const wire::Operator& op, const Compilation& compilation) {
  if (compilation.has_filter || compilation.has_batch || !compilation.needs.is_empty() ||
      compilation.pair_columns) {
    return "a snippet for cells can have only FIELDs and PARAMs, and no features; choose cells "
           "with "
           "--region, or return NAN for them";
  }
  for (const wire::Column& column : compilation.output) {
    if (Misfit misfit = grid::array_name_misfit(column.name); !misfit.empty()) return misfit;
  }
  return parameters_misfit(compilation.parameters, op.parameters);
}

Misfit cells_misfit(const wire::Operator& op, const grid::Region& region, const grid::Array& array,
                    const Compilation* compilation) {
  if (Misfit misfit = region.misfit(array); !misfit.empty()) return misfit;
  return compilation != nullptr && region.in(array) ? cell_snippet_misfit(op, *compilation)
                                                    : Misfit();
}

BoundCellKernel::BoundCellKernel(const wire::Operator& op, const grid::Region& region,
                                 CellRecords records, std::shared_ptr<const Kernel> kernel)
    : records_(std::move(records)),
      region_(region.in(records_.arrays()[0])),
      kernel_(std::move(kernel)) {
  const grid::Array& array = records_.arrays()[0];
  if (!region_) return;
  const grid::Array kept = narrowed(array, *region_);
  if (!kernel_) {
    stored_ = {kept};
    return;
  }
  const Compilation& compilation = kernel_->compilation();
  arguments_ = jit::bind(compilation.parameters, op.parameters);
  for (const wire::Column& column : compilation.output) {
    grid::Array& made = stored_.emplace_back(kept);
    if (column.name != array.name || column.type != array.type)
      made.fill = grid::usual_fill(column.type);
    made.name = column.name;
    made.type = column.type;
    if (column.name == array.name) continue;
    // A new array lies on the same grid, but is a quantity of its own.
    made.mesh.record.clear();
    made.mesh.unit_si = 1;
    made.mesh.dimension = {};
  }
}

std::optional<grid::Slab> BoundCellKernel::clip(const grid::Slab& slab) const {
  return region_ ? intersect(slab, *region_) : std::nullopt;
}

uint64_t BoundCellKernel::room_for(const grid::Slab& clipped) const {
  uint64_t bytes = 0;
  for (const grid::Array& array : stored_) bytes += grid::room_for(volume(clipped), array.type);
  return bytes;
}

std::vector<grid::Cells> BoundCellKernel::results(const grid::Slab& clipped, grid::Order order,
                                                  char* room) const {
  std::vector<grid::Cells> all;
  all.reserve(stored_.size());
  for (const grid::Array& array : stored_) {
    all.push_back(
        grid::Cells::packed(relative_to(*region_, clipped), room, width(array.type), order));
    room += grid::room_for(volume(clipped), array.type);
  }
  return all;
}

bool BoundCellKernel::cook(const std::vector<grid::Cells>& cells, grid::Order order, char* room,
                           uint64_t step, const wire::StepInfo& info, double deadline,
                           Progress& progress) const {
  const grid::Slab& slab = cells[0].slab;
  if (!kernel_) {
    copy_common(cells[0], grid::Cells::packed(slab, room, cells[0].width, order));
    return true;
  }
  std::vector<char*> outputs;
  for (const grid::Cells& result : results(slab, order, room)) outputs.push_back(result.first);
  Progress own{.faults = progress.faults, .runaways = progress.runaways};
  Scratch scratch;
  const bool in_time =
      records_.for_each_tile(cells, order, kernel_->compilation().columns_read,
                             [&](const std::vector<const char*>& columns, uint64_t count) {
                               return kernel_->run({step, info, arguments_}, columns, count,
                                                   outputs, deadline, scratch, own);
                             });
  if (in_time) progress = own;
  return in_time;
}

}  // namespace jitstager::jit
