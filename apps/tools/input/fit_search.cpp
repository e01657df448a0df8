#include "apps/tools/input/fit_search.hpp"

#include <fmt/format.h>

#include "formats/posix/console.hpp"
#include "formats/posix/error.hpp"
#include "jit/cell_records.hpp"
#include "stager/cook/cook_cells.hpp"
#include "stager/run/proposal.hpp"

namespace jitstager::apps {
namespace {

/// How far to look for a step that an operator fits, before refusing it.
constexpr uint64_t values_to_search = 30'000'000;

class FitSearch {
 public:
  FitSearch(const stager::Launch& launch, stager::KernelCache& kernels)
      : launch_(launch), kernels_(kernels) {
    for (const auto& [stream, op] : launch.operators) {
      if (!op.is_empty() || !op.transforms.empty()) misfits_[stream] = "";
      awaits_arrays_ |= !op.arrays.empty();
    }
  }

  void run(const InputOptions& options, bool expects_mismatches, const files::InputStep& first) {
    try_step(first);
    bool saw_all = false;
    if ((!misfits_.empty() || awaits_arrays_) && can_reread(options))
      saw_all = search(options) && !options.follow;
    if (misfits_.empty() || (!saw_all && (expects_mismatches || launch_.skip_on_mismatch))) return;
    const auto& [stream, why] = *misfits_.begin();
    if (!why.empty()) throw UsageError(why);
    if (!stream.empty()) {
      throw UsageError(fmt::format("the input has no stream '{}'. {}", stream,
                                   wire::suggest(stream, {streams_.begin(), streams_.end()})));
    }
  }

 private:
  void try_step(const files::InputStep& step) {
    streams_.insert(step.stream);
    if (!step.arrays.empty() && with_arrays_.insert(step.stream).second)
      stager::prove_for_cells(launch_.operator_for(step.stream), step.arrays, step.info, kernels_);
    const auto misfit = misfits_.find(launch_.operators.contains(step.stream) ? step.stream : "");
    if (misfit == misfits_.end()) return;
    const wire::Operator& op = launch_.operator_for(step.stream);
    const jit::KernelPlan plan =
        stager::plan_for_packed(op, columns_seen_by(op, step), step.info, launch_.taps.strategy);
    const stager::Fit fit = stager::try_operator(plan.op, plan.layout, plan.strategy, kernels_);
    if (fit.misfit.empty()) {
      if (!fit.compilation->diagnostics.empty()) warn(fit.compilation->diagnostics);
      misfits_.erase(misfit);
    } else if (misfit->second.empty()) {
      misfit->second = fit.misfit;
    }
  }

  /// Returns whether it came to the end of what can be read.
  bool search(const InputOptions& options) {
    Input input(options, 1, true);
    for (uint64_t values = 0; values < values_to_search && (!misfits_.empty() || awaits_arrays_);) {
      std::optional<files::InputStep> step;
      try {
        step = input.next();
      } catch (const Error&) {  // NOLINT(bugprone-empty-catch): the replay itself would stop here
      }
      if (!step) return true;
      try_step(*step);
      awaits_arrays_ &= step->arrays.empty() && step->index == 0;
      values += step->rows * step->schema.size() + 3000;
    }
    return false;
  }

  const stager::Launch& launch_;
  stager::KernelCache& kernels_;
  /// The operators that have fitted no step yet, by stream, each with its first misfit.
  std::map<std::string, Misfit> misfits_;
  std::set<std::string> streams_;
  std::set<std::string> with_arrays_;
  bool awaits_arrays_ =
      false;  ///< Options for arrays are given, and the first steps may still have some.
};

}  // namespace

wire::Schema columns_seen_by(const wire::Operator& op, const files::InputStep& step) {
  const auto cells =
      step.schema.empty() ? jit::cells_named_in(op.source, step.arrays) : std::nullopt;
  return cells ? cells->schema() : step.schema;
}

void refuse_misfits(const InputOptions& input, bool expects_mismatches,
                    const stager::Launch& launch, const files::InputStep& first,
                    stager::KernelCache& kernels) {
  FitSearch(launch, kernels).run(input, expects_mismatches, first);
}

}  // namespace jitstager::apps
