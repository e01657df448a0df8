#include "stager/pipeline/cook_cells.hpp"

#include <fmt/format.h>

#include "formats/grid/region.hpp"
#include "formats/posix/clock.hpp"
#include "formats/posix/error.hpp"
#include "jit/cell_recipe.hpp"

namespace jitstager::stager {
namespace {

/// Throws UsageError if the operator does not fit.
jit::CellRecipe recipe_for(const wire::Operator& op, const grid::Array& array,
                           const wire::StepInfo& info, KernelShelf& kernels) {
  if (op.source.empty()) return {op, array, nullptr};
  const jit::KernelPlan plan = jit::plan_for_cells(op, array, info);
  if (const auto compilation = kernels.compile(plan); !compilation->ok())
    throw UsageError(
        fmt::format("the snippet for '{}' is refused:\n{}", array.name, compilation->diagnostics));
  return {op, array, kernels.kernel(plan)};
}

class CellCook {
 public:
  CellCook(const wire::Frame& frame, const wire::Table& bytes, const Launch& launch, Tally& tally)
      : frame_(frame),
        bytes_(bytes),
        manifest_(grid::Manifest::decode(frame.slabs)),
        deadline_(posix::steady_time() + launch.cook_time_limit.value_or(INFINITY)),
        tally_(tally) {}

  void choose_recipes(const wire::Version& version, KernelShelf& kernels) {
    if (manifest_.version != 0 && manifest_.version != version.number) {
      throw Error(fmt::format("it used operator {} where the journal has {}", manifest_.version,
                              version.number));
    }
    for (const grid::Array& array : manifest_.arrays) {
      const wire::Operator* op = version.op.for_array(array.name);
      std::optional<jit::CellRecipe>& recipe = recipes_.emplace_back();
      try {
        if (op != nullptr && changes_cells(*op))
          recipe = recipe_for(*op, array, frame_.info, kernels);
      } catch (const UsageError& misfit) {
        if (tally_.array_mismatch.empty()) tally_.array_mismatch = misfit.what();
      }
      Tally::Declared& declared = tally_.arrays[array.name] = {
          array, recipe ? recipe->stored() : std::vector{array}, frame_.rank};
      std::vector<QueuedWrites::OfArray*>& targets = targets_.emplace_back();
      for (const grid::Array& stored : declared.stored) {
        const auto [entry, is_new] =
            result_.arrays.emplace(stored.name, QueuedWrites::OfArray{stored});
        if (!is_new)
          throw Error(
              fmt::format("a FIELD makes '{}', which is the name of another array", stored.name));
        targets.push_back(&entry->second);
      }
    }
  }

  QueuedWrites run(const Path& scratch) {
    uint64_t room = 0;
    for (const grid::Write& write : manifest_.writes) {
      const auto& recipe = recipes_[write.array];
      if (const auto clipped = recipe && !write.is_cooked ? recipe->clip(write.slab) : std::nullopt)
        room += recipe->room_for(*clipped);
    }
    const wire::Table cooked = wire::Table::allocate({{"cells", wire::Type::u8}}, room, scratch);
    result_.owners = {bytes_.owner, cooked.owner};
    next_ = cooked.columns[0];
    progress_.faults = manifest_.faults;
    for (const grid::Write& write : manifest_.writes) take(write);
    tally_.cell_faults = progress_.faults;
    return std::move(result_);
  }

 private:
  static bool changes_cells(const wire::Operator& op) {
    return !op.source.empty() || !op.region.empty();
  }

  void take(const grid::Write& write) {
    const grid::Array& array = manifest_.arrays[write.array];
    const std::optional<jit::CellRecipe>& recipe = recipes_[write.array];
    if (write.is_cooked && !recipe)
      throw Error(fmt::format("it cooked '{}', which the stager cannot", array.name));
    const uint64_t size =
        write.is_cooked ? recipe->room_for(write.slab) : volume(write.slab) * width(array.type);
    if (size == 0 || write.offset > bytes_.rows || size > bytes_.rows - write.offset)
      throw Error("a slab's cells lie outside the block");
    char* first = bytes_.columns[0] + write.offset;
    const grid::Cells raw = grid::Cells::packed(write.slab, first, width(array.type), write.order);
    if (!recipe) return targets_[write.array][0]->cells.push_back(raw);

    const std::optional<grid::Slab> clipped = recipe->clip(write.slab);
    if (!clipped) return;
    if (!write.is_cooked) {
      first = std::exchange(next_, next_ + recipe->room_for(*clipped));
      cook(*recipe, raw.narrowed(*clipped), write.order, first);
    }
    std::vector<grid::Cells> results = recipe->results(*clipped, write.order, first);
    for (size_t r = 0; r < results.size(); ++r)
      targets_[write.array][r]->cells.push_back(std::move(results[r]));
  }

  /// As with records, what is left at the deadline counts as faulted.
  void cook(const jit::CellRecipe& recipe, const grid::Cells& cells, grid::Order order,
            char* room) {
    if (recipe.cook(cells, order, room, frame_.step, frame_.info, deadline_, progress_)) return;
    progress_.runaways = INT32_MAX;
    if (progress_.faults.count == 0) progress_.faults.kind = wire::FaultKind::time_limit;
    recipe.cook(cells, order, room, frame_.step, frame_.info, deadline_ = INFINITY, progress_);
  }

  const wire::Frame& frame_;
  const wire::Table& bytes_;
  const grid::Manifest manifest_;
  double deadline_;
  Tally& tally_;
  std::vector<std::optional<jit::CellRecipe>> recipes_;       ///< By declared array,
  std::vector<std::vector<QueuedWrites::OfArray*>> targets_;  ///< and where what it stores goes.
  char* next_ = nullptr;
  jit::Progress progress_;
  QueuedWrites result_;
};

}  // namespace

QueuedWrites cook_cells(const wire::Frame& frame, const wire::Table& bytes,
                        const wire::Version& version, const Launch& launch, KernelShelf& kernels,
                        const Path& scratch, Tally& tally) {
  tally.summary.bytes_moved += bytes.rows;
  std::optional<CellCook> cook;
  try {
    cook.emplace(frame, bytes, launch, tally).choose_recipes(version, kernels);
  } catch (const jit::CompilerFailure&) {
    throw;
  } catch (const std::exception& error) {
    tally.problem = fmt::format("rank {}'s arrays cannot be used: {}", frame.rank, error.what());
    return {};
  }
  return cook->run(scratch);
}

void prove_for_cells(const wire::Operator& op, const grid::Array* array, const wire::StepInfo& info,
                     KernelShelf& kernels) {
  if (array != nullptr) return static_cast<void>(recipe_for(op, *array, info, kernels));
  static_cast<void>(grid::Region(op.region));
  if (op.source.empty()) return;
  const auto compilation = kernels.vet({.op = op, .guess_columns = true});
  if (!compilation->ok())
    throw UsageError(
        fmt::format("the snippet for '{}' is refused:\n{}", op.array, compilation->diagnostics));
  jit::check_cell_snippet(*compilation);
  jit::bind(compilation->parameters, op.parameters);
}

}  // namespace jitstager::stager
