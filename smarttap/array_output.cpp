#include "smarttap/array_output.hpp"

#include <fmt/format.h>

#include "formats/posix/clock.hpp"
#include "formats/posix/error.hpp"

namespace jitstager::tap {

void ArrayOutput::begin() {
  arrays_.clear();
  progress_ = {};
  kernel_seconds_ = 0;
}

void ArrayOutput::declare(grid::Array array, PendingBlock& pending) {
  check_array(array);
  std::vector<grid::Array>& arrays = pending.manifest.arrays;
  if (arrays.size() == grid::max_arrays)
    throw UsageError(fmt::format("a step may have at most {} arrays", grid::max_arrays));
  if (!arrays_.emplace(array.name, Declared{static_cast<uint32_t>(arrays.size())}).second)
    throw UsageError(fmt::format("the array '{}' is declared twice", array.name));
  arrays.push_back(std::move(array));
}

const ArrayOutput::Declared& ArrayOutput::declared(std::string_view name) const {
  const auto found = arrays_.find(name);
  if (found != arrays_.end()) return found->second;
  throw UsageError(
      fmt::format("this step has no array '{}'; declare it with smarttap_array", name));
}

grid::Array& ArrayOutput::edit(std::string_view name, PendingBlock& pending) {
  if (declared(name).is_written)
    throw UsageError(fmt::format("'{}' has been written to, and can no longer be described", name));
  return pending.manifest.arrays[declared(name).index];
}

const grid::Array& ArrayOutput::find(std::string_view name, const PendingBlock& pending) const {
  return pending.manifest.arrays[declared(name).index];
}

void ArrayOutput::write(const grid::Array& array, const grid::Cells& cells, grid::Order order,
                        const wire::StepInfo& info, AsyncCompiler& kernels, double time_limit,
                        const Grow& grow, PendingBlock& pending) {
  Declared& own = arrays_.find(array.name)->second;
  if (!std::exchange(own.is_written, true))
    own.treatment = kernels.treatment_for(pending.step, array, info);
  PendingBlock::Part& part = pending.cells;
  const auto add = [&](const grid::Slab& slab, uint64_t bytes, bool is_cooked) {
    pending.manifest.writes.push_back({own.index, slab, order, part.rows, is_cooked});
    part.buffer->note_written(0, part.rows += bytes);
  };

  if (const auto& bound_kernel = own.treatment.bound_kernel;
      bound_kernel && kernel_seconds_ <= time_limit) {
    const std::optional<grid::Slab> clipped = bound_kernel->clip(cells.slab);
    if (!clipped) return;
    const uint64_t bytes = bound_kernel->room_for(*clipped);
    grow(bytes);
    const double start = posix::steady_time();
    const bool in_time = bound_kernel->cook(
        {cells.narrowed(*clipped)}, order, part.buffer->columns()[0] + part.rows,
        own.treatment.step, info, start + time_limit - kernel_seconds_, progress_);
    kernel_seconds_ += posix::steady_time() - start;
    pending.manifest.version = own.treatment.version;
    pending.manifest.faults = progress_.faults;
    if (in_time) return add(*clipped, bytes, true);
    pending.remark = "its kernel ran past the time limit";
  }
  const auto copy_to = [&](uint64_t offset) {
    copy_common(cells, grid::Cells::packed(cells.slab, part.buffer->columns()[0] + offset,
                                           cells.width, order));
  };
  if (own.treatment.morphs) {
    const auto [earlier, is_new] = own.offsets.try_emplace({cells.slab, order}, part.rows);
    if (!is_new) {
      // The earlier write stays listed. This one hides all of it, so its cells do not matter.
      pending.manifest.writes.push_back({own.index, cells.slab, order, earlier->second});
      return copy_to(earlier->second);
    }
  }
  const uint64_t bytes = grid::room_for(volume(cells.slab), array.type);
  grow(bytes);
  copy_to(part.rows);
  add(cells.slab, bytes, false);
}

void ArrayOutput::read(const grid::Array& array, const grid::Cells& into,
                       const PendingBlock& pending) const {
  const Declared& own = declared(array.name);
  if (own.treatment.is_changed) {
    throw UsageError(fmt::format(
        "'{}' has a snippet or a region, so it can be read only once its step has ended",
        array.name));
  }
  if (pending.dropped) throw Error("the open step has been dropped: " + pending.remark);
  fill(into, array.fill);
  for (const grid::Write& write : pending.manifest.writes) {
    if (write.array != own.index) continue;
    copy_common(grid::Cells::packed(write.slab, pending.cells.buffer->columns()[0] + write.offset,
                                    into.width, write.order),
                into);
  }
}

}  // namespace jitstager::tap
