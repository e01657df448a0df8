// A reader's own filter and columns, run on stored records: a subscriber's, or that of `--where`.
#pragma once

#include "formats/files/step_header.hpp"
#include "stager/cook/kernel_cache.hpp"

namespace jitstager::stager {

class ReaderFilter {
 public:
  /// Throws UsageError unless the operator fits the step and needs nothing but each record.
  ReaderFilter(const wire::Operator& op, const files::StepHeader& header, KernelCache& kernels);

  const jit::Compilation& compilation() const { return kernel_->compilation(); }
  /// Returns the records that pass, and adds the counts and faults to `progress`.
  wire::Table apply(const wire::Table& table, jit::Progress& progress,
                    double time_limit = INFINITY) const;

 private:
  uint64_t step_;
  wire::StepInfo info_;
  std::shared_ptr<const jit::Kernel> kernel_;
  jit::Arguments arguments_;
};

}  // namespace jitstager::stager
