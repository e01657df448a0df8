#include "stager/cook/cook_cells.hpp"

#include <fmt/format.h>

#include "formats/grid/region.hpp"
#include "formats/posix/clock.hpp"
#include "formats/posix/error.hpp"
#include "jit/bound_cell_kernel.hpp"

namespace jitstager::stager {
namespace {

Misfit refusal_of(const std::string& array, const jit::Compilation& compilation) {
  return fmt::format("the snippet for '{}' is refused:\n{}", array, compilation.diagnostics);
}

Misfit misfit_of(const wire::Operator& op, const grid::Array& array, const wire::StepInfo& info,
                 KernelCache& kernels) {
  if (op.source.empty()) return jit::cells_misfit(op, array, nullptr);
  const auto compilation = kernels.compile(jit::plan_for_cells(op, array, info));
  if (!compilation->ok()) return refusal_of(array.name, *compilation);
  return jit::cells_misfit(op, array, compilation.get());
}

class CellCook {
 public:
  CellCook(const wire::Frame& frame, const wire::Table& bytes, const Launch& launch,
           StepMetadata& metadata)
      : frame_(frame),
        bytes_(bytes),
        manifest_(grid::Manifest::decode(frame.slabs)),
        deadline_(posix::steady_time() + launch.cook_time_limit.value_or(INFINITY)),
        metadata_(metadata) {}

  void bind_kernels(const wire::Version& version, KernelCache& kernels) {
    if (manifest_.version != 0 && manifest_.version != version.number) {
      throw Error(fmt::format("it used operator {} where the journal has {}", manifest_.version,
                              version.number));
    }
    for (const grid::Array& array : manifest_.arrays) {
      const wire::Operator* op = version.op.for_array(array.name);
      std::optional<jit::BoundCellKernel>& bound_kernel = bound_kernels_.emplace_back();
      if (op != nullptr && changes_cells(*op)) bound_kernel = bind(*op, array, kernels);
      StepMetadata::Declared& declared = metadata_.arrays[array.name] = {
          array, bound_kernel ? bound_kernel->stored() : std::vector{array}, frame_.rank};
      std::vector<grid::ArrayWrites::OfArray*>& targets = targets_.emplace_back();
      for (const grid::Array& stored : declared.stored) {
        const auto [entry, is_new] =
            result_.arrays.emplace(stored.name, grid::ArrayWrites::OfArray{stored});
        if (!is_new)
          throw Error(
              fmt::format("a FIELD makes '{}', which is the name of another array", stored.name));
        targets.push_back(&entry->second);
      }
    }
  }

  grid::ArrayWrites run(const Path& scratch) {
    uint64_t room = 0;
    for (const grid::Write& write : manifest_.writes) {
      const auto& bound_kernel = bound_kernels_[write.array];
      if (const auto clipped =
              bound_kernel && !write.is_cooked ? bound_kernel->clip(write.slab) : std::nullopt)
        room += bound_kernel->room_for(*clipped);
    }
    const wire::Table cooked = wire::Table::allocate({{"cells", wire::Type::u8}}, room, scratch);
    result_.owners = {bytes_.owner, cooked.owner};
    next_ = cooked.columns[0];
    progress_.faults = manifest_.faults;
    for (const grid::Write& write : manifest_.writes) take(write);
    metadata_.cell_faults = progress_.faults;
    return std::move(result_);
  }

 private:
  static bool changes_cells(const wire::Operator& op) {
    return !op.source.empty() || !op.region.empty();
  }

  /// If the operator does not fit, this returns nothing, and notes why in the metadata.
  std::optional<jit::BoundCellKernel> bind(const wire::Operator& op, const grid::Array& array,
                                           KernelCache& kernels) {
    if (const Misfit misfit = misfit_of(op, array, frame_.info, kernels); !misfit.empty()) {
      if (metadata_.array_mismatch.empty()) metadata_.array_mismatch = misfit;
      return std::nullopt;
    }
    return jit::BoundCellKernel(
        op, array,
        op.source.empty() ? nullptr : kernels.kernel(jit::plan_for_cells(op, array, frame_.info)));
  }

  void take(const grid::Write& write) {
    const grid::Array& array = manifest_.arrays[write.array];
    const std::optional<jit::BoundCellKernel>& bound_kernel = bound_kernels_[write.array];
    if (write.is_cooked && !bound_kernel)
      throw Error(fmt::format("it cooked '{}', which the stager cannot", array.name));
    const uint64_t size = write.is_cooked ? bound_kernel->room_for(write.slab)
                                          : volume(write.slab) * width(array.type);
    if (size == 0 || write.offset > bytes_.rows || size > bytes_.rows - write.offset)
      throw Error("a slab's cells lie outside the block");
    char* first = bytes_.columns[0] + write.offset;
    const grid::Cells raw = grid::Cells::packed(write.slab, first, width(array.type), write.order);
    if (!bound_kernel) return targets_[write.array][0]->cells.push_back(raw);

    const std::optional<grid::Slab> clipped = bound_kernel->clip(write.slab);
    if (!clipped) return;
    if (!write.is_cooked) {
      first = std::exchange(next_, next_ + bound_kernel->room_for(*clipped));
      cook(*bound_kernel, raw.narrowed(*clipped), write.order, first);
    }
    std::vector<grid::Cells> results = bound_kernel->results(*clipped, write.order, first);
    for (size_t r = 0; r < results.size(); ++r)
      targets_[write.array][r]->cells.push_back(std::move(results[r]));
  }

  /// As with records, what is left at the deadline counts as faulted.
  void cook(const jit::BoundCellKernel& bound_kernel, const grid::Cells& cells, grid::Order order,
            char* room) {
    if (bound_kernel.cook(cells, order, room, frame_.step, frame_.info, deadline_, progress_))
      return;
    progress_.runaways = INT32_MAX;
    if (progress_.faults.count == 0) progress_.faults.kind = wire::FaultKind::time_limit;
    bound_kernel.cook(cells, order, room, frame_.step, frame_.info, deadline_ = INFINITY,
                      progress_);
  }

  const wire::Frame& frame_;
  const wire::Table& bytes_;
  const grid::Manifest manifest_;
  double deadline_;
  StepMetadata& metadata_;
  /// One for each declared array.
  std::vector<std::optional<jit::BoundCellKernel>> bound_kernels_;
  /// For each declared array, the stored arrays that its results go to.
  std::vector<std::vector<grid::ArrayWrites::OfArray*>> targets_;
  char* next_ = nullptr;
  jit::Progress progress_;
  grid::ArrayWrites result_;
};

}  // namespace

grid::ArrayWrites cook_cells(const wire::Frame& frame, const wire::Table& bytes,
                             const wire::Version& version, const Launch& launch,
                             KernelCache& kernels, const Path& scratch, StepMetadata& metadata) {
  metadata.summary.bytes_moved += bytes.rows;
  std::optional<CellCook> cook;
  try {
    cook.emplace(frame, bytes, launch, metadata).bind_kernels(version, kernels);
  } catch (const jit::CompilerFailure&) {
    throw;
  } catch (const std::exception& error) {
    metadata.problem = fmt::format("rank {}'s arrays cannot be used: {}", frame.rank, error.what());
    return {};
  }
  return cook->run(scratch);
}

void prove_for_cells(const wire::Operator& op, const grid::Array* array, const wire::StepInfo& info,
                     KernelCache& kernels) {
  if (array != nullptr) return refuse_misfit(misfit_of(op, *array, info, kernels));
  static_cast<void>(grid::Region(op.region));
  if (op.source.empty()) return;
  const auto compilation = kernels.vet({.op = op, .guess_columns = true});
  refuse_misfit(compilation->ok() ? jit::cell_snippet_misfit(op, *compilation)
                                  : refusal_of(op.array, *compilation));
}

}  // namespace jitstager::stager
