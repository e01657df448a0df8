// One pass over a raw block: the one that its Setup says is due. A stager and a tap's own thread
// both make it with this code, so it does not matter which of them does.
#pragma once

#include <functional>

#include "formats/features/summary.hpp"
#include "jit/setup.hpp"

namespace jitstager::jit {

struct BlockPass {
  const Kernel& kernel;  ///< It is for the packed layout.
  const Setup& setup;
  const wire::Table& raw;
  uint32_t rank;
  uint64_t step;
  const wire::StepInfo& info;
  /// It has at least the block's ids. It may be null if nothing is remembered yet.
  const features::RememberedTable* remembered;
  /// Runs the kernel on the records, and returns its side columns. It may be called several times,
  /// and the last call's output is the block's.
  std::function<wire::Table(const KernelContext&, const wire::Table&, Progress&)> run_kernel;

  /// Adds the block to `progress`, and returns its summary.
  features::Summary run(Progress& progress) const;
};

}  // namespace jitstager::jit
