// A reader's own filter and columns, run on stored records: a subscriber's, or that of `--where`.
#pragma once

#include "formats/files/step_header.hpp"
#include "stager/pipeline/kernel_shelf.hpp"

namespace jitstager::stager {

class Sieve {
 public:
  /// Throws UsageError unless the operator fits the step and needs nothing but each record.
  Sieve(const wire::Operator& op, const files::StepHeader& header, KernelShelf& kernels);

  const jit::Compilation& compilation() const { return kernel_->compilation(); }
  /// `progress` gains the counts and faults.
  wire::Table sift(const wire::Table& table, jit::Progress& progress,
                   double time_limit = INFINITY) const;

 private:
  uint64_t step_;
  wire::StepInfo info_;
  std::shared_ptr<const jit::Kernel> kernel_;
  jit::Arguments arguments_;
};

}  // namespace jitstager::stager
