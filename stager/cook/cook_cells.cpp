#include "stager/cook/cook_cells.hpp"

#include <fmt/format.h>

#include "formats/grid/overlay.hpp"
#include "formats/posix/clock.hpp"
#include "formats/posix/error.hpp"
#include "formats/wire/data/text.hpp"
#include "jit/bound_cell_kernel.hpp"
#include "jit/summarise.hpp"
#include "stager/compactor/reduce.hpp"

namespace jitstager::stager {
namespace {

Misfit refusal_of(const std::string& array, const jit::Compilation& compilation) {
  return fmt::format("the snippet for '{}' is refused:\n{}", array, compilation.diagnostics);
}

Misfit misfit_of(const wire::Operator& op, const grid::Region& region,
                 const jit::CellRecords& records, const wire::StepInfo& info,
                 KernelCache& kernels) {
  const grid::Array& array = records.arrays()[0];
  if (op.source.empty()) return jit::cells_misfit(op, region, array, nullptr);
  const auto compilation = kernels.compile(jit::plan_for_cells(op, records, info));
  if (!compilation->ok()) return refusal_of(array.name, *compilation);
  return jit::cells_misfit(op, region, array, compilation.get());
}

/// The region, with the values that the PARAMs of the stream's snippet have. `outline` is that
/// snippet compiled with guessed columns.
grid::Region region_with(const std::string& text, const jit::Compilation& outline,
                         const std::map<std::string, std::string>& given) {
  grid::Region region(text);
  if (!outline.ok() || !jit::parameters_misfit(outline.parameters, given).empty()) return region;
  std::map<std::string, double> values;
  for (const auto& [name, value] :
       describe(outline.parameters, jit::bind(outline.parameters, given)))
    values[name] = to_number<double>(value).value_or(NAN);
  region.set_parameters(std::move(values));
  return region;
}

std::shared_ptr<const jit::Compilation> outline_of(const wire::Operator& op, KernelCache& kernels) {
  return op.source.empty() ? std::make_shared<jit::Compilation>()
                           : kernels.compile({.op = op, .guess_columns = true});
}

/// What is visible of one rank's raw writes to an array, for snippets that read it beside another.
class VisibleCells {
 public:
  VisibleCells(grid::Array array, const std::vector<grid::Cells>& writes)
      : array_(std::move(array)) {
    for (const grid::Visible& part : grid::overlay(slabs_of(writes)))
      parts_[part.slab] = writes[part.write].narrowed(part.slab);
  }

  const std::map<grid::Slab, grid::Cells>& parts() const { return parts_; }

  /// A view of the slab. It is in place if it was written so, and otherwise in `copies`.
  grid::Cells view(const grid::Slab& slab, grid::ArrayWrites& copies) const {
    if (parts_.contains(slab)) return parts_.at(slab);
    grid::Cells copy = copies.add(array_, slab);
    fill(copy, array_.fill);
    for (const auto& [own, part] : parts_) copy_common(part, copy);
    return copy;
  }

 private:
  grid::Array array_;
  std::map<grid::Slab, grid::Cells> parts_;
};

class CellCook {
 public:
  CellCook(const CellInput& input, KernelCache& kernels, CookedBlock& block)
      : input_(input),
        frame_(input.frame),
        op_(input.version.op),
        kernels_(kernels),
        manifest_(grid::Manifest::decode(frame_.slabs)),
        deadline_(posix::steady_time() + input.launch.cook_time_limit.value_or(INFINITY)),
        block_(block),
        metadata_(block.metadata),
        raw_(manifest_.arrays.size()) {
    if (manifest_.version != 0 && manifest_.version != input.version.number) {
      throw Error(fmt::format("it used operator {} where the journal has {}", manifest_.version,
                              input.version.number));
    }
    for (const grid::Write& write : manifest_.writes) {
      if (!write.is_cooked) raw_[write.array].push_back(raw_cells(write));
    }
    if (metadata_.input.empty()) own_records_ = jit::cells_named_in(op_.source, manifest_.arrays);
    if (own_records_ || std::ranges::any_of(op_.arrays, [](const wire::Operator& op) {
          return grid::Region(op.region).has_parameters();
        }))
      outline_ = outline_of(op_, kernels);
  }

  bool awaits_features() const { return outline_->needs.needs_feature_set() && !input_.known; }

  void bind_kernels() {
    for (const grid::Array& array : manifest_.arrays) {
      const wire::Operator op = operator_for(array, op_);
      std::optional<jit::BoundCellKernel>& bound_kernel = bound_kernels_.emplace_back();
      if (!op.source.empty() || !op.region.empty()) bound_kernel = bind(op, array);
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
        result_.are_final &= !is_reduced(stored, op_, input_.launch.storage);
      }
    }
  }

  void run() {
    if (own_records_ && !outline_->has_filter && !outline_->has_batch &&
        !outline_->needs.is_empty())
      summarise(*own_records_);
    uint64_t room = 0;
    for (const grid::Write& write : manifest_.writes) {
      const auto& bound_kernel = bound_kernels_[write.array];
      if (const auto clipped =
              bound_kernel && !write.is_cooked ? bound_kernel->clip(write.slab) : std::nullopt)
        room += bound_kernel->room_for(*clipped);
    }
    const wire::Table cooked =
        wire::Table::allocate({{"cells", wire::Type::u8}}, room, input_.scratch);
    result_.owners = {input_.bytes.owner, cooked.owner};
    next_ = cooked.columns[0];
    progress_.faults.append(manifest_.faults);
    for (const grid::Write& write : manifest_.writes) take(write);
    metadata_.cell_faults = progress_.faults;
    block_.data.arrays = std::make_shared<grid::ArrayWrites>(std::move(result_));
  }

 private:
  char* start_of(const grid::Write& write, uint64_t size) const {
    const wire::Table& bytes = input_.bytes;
    if (size == 0 || write.offset > bytes.rows || size > bytes.rows - write.offset)
      throw Error("a slab's cells lie outside the block");
    return bytes.columns[0] + write.offset;
  }

  grid::Cells raw_cells(const grid::Write& write) const {
    const size_t size = width(manifest_.arrays[write.array].type);
    return grid::Cells::packed(write.slab, start_of(write, volume(write.slab) * size), size,
                               write.order);
  }

  const VisibleCells& visible(const grid::Array& array) {
    const size_t index = find_array(manifest_.arrays, array.name) - manifest_.arrays.data();
    return visible_.try_emplace(index, array, raw_[index]).first->second;
  }

  /// Views of the same cells in each array of the records.
  std::vector<grid::Cells> beside(const grid::Cells& own, const jit::CellRecords& records,
                                  grid::ArrayWrites& copies) {
    std::vector<grid::Cells> views{own};
    for (size_t a = 1; a < records.arrays().size(); ++a)
      views.push_back(visible(records.arrays()[a]).view(own.slab, copies));
    return views;
  }

  /// Runs the stream's own snippet on the cells, only for its features.
  void summarise(const jit::CellRecords& records) {
    const jit::KernelPlan plan =
        plan_for_packed(op_, records.schema(), frame_.info, input_.launch.taps.strategy);
    if (const auto compilation = kernels_.compile(plan); !compilation->ok())
      return keep_first(metadata_.array_mismatch, compilation->diagnostics);
    const auto kernel = kernels_.kernel(plan);
    const jit::Compilation& compilation = kernel->compilation();
    const jit::Setup setup(*kernel, input_.version, frame_.rank, frame_.step, frame_.info,
                           input_.known, input_.launch.taps.same_step);
    if (!setup.misfit.empty()) return keep_first(metadata_.array_mismatch, setup.misfit);

    const auto& parts = visible(records.arrays()[0]).parts();
    uint64_t cells = 0;
    for (const auto& [slab, part] : parts) cells += volume(slab);
    const wire::Table unused = wire::Table::allocate(compilation.output, cells, input_.scratch);
    const wire::Table sides =
        wire::Table::allocate(compilation.needs.side_columns(), cells, input_.scratch);
    const std::vector<char*> buffers = unused.beside(sides).columns;
    jit::KernelContext context = setup.context(frame_.step, frame_.info);
    context.only_summarises = true;
    jit::Progress progress{.sites = std::vector<features::Sites>(compilation.needs.sites.size())};
    jit::Scratch scratch;
    for (const auto& [slab, part] : parts) {
      grid::ArrayWrites copies;
      records.for_each_tile(beside(part, records, copies), grid::Order::c, compilation.columns_read,
                            [&](const std::vector<const char*>& columns, uint64_t count) {
                              within_deadline(progress, [&] {
                                return kernel->run(context, columns, count, buffers, deadline_,
                                                   scratch, progress);
                              });
                              return true;
                            });
    }
    progress_.faults = progress.faults;
    metadata_.summarises_cells = true;
    metadata_.input = records.schema();
    metadata_.is_only_summarised = setup.lacks_features;
    metadata_.summary.parameters = describe(compilation.parameters, setup.arguments);
    metadata_.feature_summary =
        jit::summarise(compilation, setup, sides, 0, std::move(progress.sites));
    if (wire::Table subjects = subjects_of(compilation.needs, sides); !subjects.schema.empty())
      block_.own_subjects = subjects;
  }

  /// If the operator does not fit, this returns nothing, and notes why in the metadata.
  std::optional<jit::BoundCellKernel> bind(const wire::Operator& op, const grid::Array& array) {
    const grid::Region region =
        region_with(op.region, *outline_,
                    outline_->needs.steers_parameters
                        ? input_.known->parameters_for(input_.version, frame_.rank)
                        : op_.parameters);
    const jit::CellRecords records(array, manifest_.arrays, op.source);
    if (const Misfit misfit = misfit_of(op, region, records, frame_.info, kernels_);
        !misfit.empty()) {
      keep_first(metadata_.array_mismatch, misfit);
      return std::nullopt;
    }
    return jit::BoundCellKernel(
        op, region, records,
        op.source.empty() ? nullptr
                          : kernels_.kernel(jit::plan_for_cells(op, records, frame_.info)));
  }

  void take(const grid::Write& write) {
    const std::optional<jit::BoundCellKernel>& bound_kernel = bound_kernels_[write.array];
    if (write.is_cooked && !bound_kernel)
      throw Error(fmt::format("it cooked '{}', which the stager cannot",
                              manifest_.arrays[write.array].name));
    if (!bound_kernel) return targets_[write.array][0]->cells.push_back(raw_cells(write));

    const std::optional<grid::Slab> clipped = bound_kernel->clip(write.slab);
    if (!clipped) return;
    const uint64_t size = bound_kernel->room_for(*clipped);
    char* first = write.is_cooked ? start_of(write, size) : std::exchange(next_, next_ + size);
    if (!write.is_cooked) {
      grid::ArrayWrites copies;
      std::vector<grid::Cells> views = beside(raw_cells(write), bound_kernel->records(), copies);
      for (grid::Cells& view : views) view = view.narrowed(*clipped);
      within_deadline(progress_, [&] {
        return bound_kernel->cook(views, write.order, first, frame_.step, frame_.info, deadline_,
                                  progress_);
      });
    }
    std::vector<grid::Cells> results = bound_kernel->results(*clipped, write.order, first);
    for (size_t r = 0; r < results.size(); ++r)
      targets_[write.array][r]->cells.push_back(std::move(results[r]));
  }

  /// As with records, what is left at the deadline counts as faulted.
  void within_deadline(jit::Progress& progress, const std::function<bool()>& run_kernel) {
    if (run_kernel()) return;
    progress.runaways = INT32_MAX;
    if (progress.faults.count == 0) progress.faults.kind = wire::FaultKind::time_limit;
    deadline_ = INFINITY;
    run_kernel();
  }

  const CellInput& input_;
  const wire::Frame& frame_;
  const wire::Operator& op_;
  KernelCache& kernels_;
  const grid::Manifest manifest_;
  double deadline_;
  CookedBlock& block_;
  StepMetadata& metadata_;
  /// The stream's own snippet with guessed columns, if the arrays have a use for it.
  std::shared_ptr<const jit::Compilation> outline_ = std::make_shared<jit::Compilation>();
  std::optional<jit::CellRecords> own_records_;
  /// These three have an entry for each declared array.
  std::vector<std::vector<grid::Cells>> raw_;
  std::vector<std::optional<jit::BoundCellKernel>> bound_kernels_;
  /// The stored arrays that its results go to.
  std::vector<std::vector<grid::ArrayWrites::OfArray*>> targets_;
  std::map<size_t, VisibleCells> visible_;
  char* next_ = nullptr;
  jit::Progress progress_;
  grid::ArrayWrites result_;
};

}  // namespace

bool cook_cells(const CellInput& input, KernelCache& kernels, CookedBlock& block) {
  block.metadata.summary.bytes_moved += input.bytes.rows;
  std::optional<CellCook> cook;
  try {
    if (cook.emplace(input, kernels, block).awaits_features()) return false;
    cook->bind_kernels();
  } catch (const jit::CompilerFailure&) {
    throw;
  } catch (const std::exception& error) {
    block.metadata.problem =
        fmt::format("rank {}'s arrays cannot be used: {}", input.frame.rank, error.what());
    return true;
  }
  cook->run();
  return true;
}

void prove_for_cells(const wire::Operator& op, const std::vector<grid::Array>& arrays,
                     const wire::StepInfo& info, KernelCache& kernels) {
  for (const grid::Array& array : arrays) {
    const wire::Operator own = operator_for(array, op);
    const grid::Region region =
        grid::Region(own.region).has_parameters()
            ? region_with(own.region, *outline_of(op, kernels), op.parameters)
            : grid::Region(own.region);
    refuse_misfit(misfit_of(own, region, {array, arrays, own.source}, info, kernels));
  }
  for (const wire::Operator& own : op.arrays) {
    static_cast<void>(grid::Region(own.region));
    if (own.source.empty() || find_array(arrays, own.array) != nullptr) continue;
    const auto compilation = kernels.vet({.op = own, .guess_columns = true});
    refuse_misfit(compilation->ok() ? jit::cell_snippet_misfit(own, *compilation)
                                    : refusal_of(own.array, *compilation));
  }
}

}  // namespace jitstager::stager
