// Works out the versions that a change would make, and proves that they compile.
#pragma once

#include "formats/grid/array.hpp"
#include "stager/control/commands.hpp"
#include "stager/cook/kernel_cache.hpp"
#include "stager/scheduler/stack.hpp"

namespace jitstager::stager {

struct StreamState {
  std::string name;
  wire::History history;
  uint64_t next_step = 0;
  uint32_t ranks = 0;                  ///< 0 if the stream is not open.
  std::optional<wire::Layout> layout;  ///< Unknown before the first step.
  std::vector<grid::Array> arrays;     ///< Those that are known, and their step.
  wire::StepInfo info;
};

struct Proposal {
  std::map<std::string, wire::Version> versions;  ///< By stream; their first steps are not yet set.
  std::string warnings;
  double compile_seconds = 0;
};

/// The streams that the change does not fit are left out. Throws UsageError if it fits none.
Proposal propose(const Change& change, const std::vector<StreamState>& streams,
                 wire::Strategy strategy, KernelCache& kernels);

struct Fit {
  std::shared_ptr<const jit::Compilation> compilation;
  Misfit misfit;
};

/// Compiles an operator and checks its parameters' values and its transforms. Without a layout the
/// columns are guessed, which finds the mistakes that do not depend on them.
Fit try_operator(const wire::Operator& op, const std::optional<wire::Layout>& layout,
                 wire::Strategy strategy, KernelCache& kernels);

/// As try_operator(), but a misfit is thrown as UsageError.
std::shared_ptr<const jit::Compilation> prove(const wire::Operator& op,
                                              const std::optional<wire::Layout>& layout,
                                              wire::Strategy strategy, KernelCache& kernels);

/// Compiles the schedule's snippets. Throws UsageError.
Stack make_stack(const Schedule& schedule, KernelCache& kernels);

}  // namespace jitstager::stager
