#include "jit/bound_cell_kernel.hpp"

#include "formats/grid/region.hpp"
#include "formats/posix/error.hpp"

namespace jitstager::jit {
namespace {

/// A kernel takes this many cells of a line at a time, so that their indices stay in the cache.
constexpr int64_t tile = 1024;

std::string index_name(size_t axis, const std::string& array) {
  const std::string name(1, static_cast<char>('i' + axis));
  return name == array ? name + "_" : name;
}

}  // namespace

KernelPlan plan_for_cells(const wire::Operator& op, const grid::Array& array,
                          const wire::StepInfo& info) {
  wire::Schema columns{{array.name, array.type, "value"}};
  for (size_t axis = 0; axis < array.shape.size(); ++axis)
    columns.push_back(
        {.name = index_name(axis, array.name), .type = wire::Type::i64, .implied = true});
  KernelPlan plan{op, wire::packed_layout(std::move(columns), info.numeric_attribute_names())};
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

Misfit cells_misfit(const wire::Operator& op, const grid::Array& array,
                    const Compilation* compilation) {
  const grid::Region region(op.region);
  if (Misfit misfit = region.misfit(array); !misfit.empty()) return misfit;
  return compilation != nullptr && region.in(array) ? cell_snippet_misfit(op, *compilation)
                                                    : Misfit();
}

BoundCellKernel::BoundCellKernel(const wire::Operator& op, const grid::Array& array,
                                 std::shared_ptr<const Kernel> kernel)
    : region_(grid::Region(op.region).in(array)), kernel_(std::move(kernel)) {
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
  }
  for (size_t axis = 0; axis < array.shape.size(); ++axis) {
    if (std::ranges::count(compilation.columns_read, index_name(axis, array.name)) > 0)
      axes_read_.push_back(axis);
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

bool BoundCellKernel::cook(const grid::Cells& cells, grid::Order order, char* room, uint64_t step,
                           const wire::StepInfo& info, double deadline, Progress& progress) const {
  const grid::Slab& slab = cells.slab;
  if (!kernel_) {
    copy_common(cells, grid::Cells::packed(slab, room, cells.width, order));
    return true;
  }
  std::vector<char*> outputs;
  for (const grid::Cells& result : results(slab, order, room)) outputs.push_back(result.first);
  const size_t fastest = order == grid::Order::fortran ? 0 : slab.size() - 1;
  const int64_t line = slab[fastest].count;
  const int64_t most = std::min(line, tile);
  // Gathered values, and then each axis's indices.
  std::vector<int64_t> tiles((1 + slab.size()) * most);
  std::vector<const char*> inputs(1 + slab.size());
  for (size_t c = 0; c < inputs.size(); ++c)
    inputs[c] = reinterpret_cast<const char*>(&tiles[c * most]);

  Progress own{.faults = progress.faults, .runaways = progress.runaways};
  Scratch scratch;
  bool in_time = true;
  for_each_line(slab, order, [&](const grid::Index& place) {
    for (int64_t first = 0; first < line && in_time; first += tile) {
      const int64_t count = std::min(tile, line - first);
      char* values = cells.first + distance_to(cells, place) + first * cells.steps[fastest];
      inputs[0] = values;
      if (std::cmp_not_equal(cells.steps[fastest], cells.width)) {
        char* gathered = reinterpret_cast<char*>(tiles.data());
        const grid::Slab run{{0, count}};
        grid::copy_common({run, values, cells.width, {cells.steps[fastest]}},
                          grid::Cells::packed(run, gathered, cells.width));
        inputs[0] = gathered;
      }
      for (const size_t axis : axes_read_) {
        const int64_t along = axis == fastest ? slab[axis].stride : 0;
        const int64_t start = slab[axis].offset + place[axis] * slab[axis].stride + first * along;
        for (int64_t i = 0; i < count; ++i) tiles[(1 + axis) * most + i] = start + i * along;
      }
      in_time =
          kernel_->run({step, info, arguments_}, inputs, count, outputs, deadline, scratch, own);
    }
  });
  if (in_time) progress = own;
  return in_time;
}

}  // namespace jitstager::jit
