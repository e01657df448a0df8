#include "stager/cook/reader_filter.hpp"

#include <fmt/format.h>

#include "formats/posix/error.hpp"
#include "stager/cook/cook.hpp"

namespace jitstager::stager {

ReaderFilter::ReaderFilter(const wire::Operator& op, const files::StepHeader& header,
                           KernelCache& kernels)
    : step_(header.summary.step), info_(header.info) {
  const jit::KernelPlan plan = plan_for_packed(op, header.schema, info_, wire::Strategy::fused);
  if (const auto compiled = kernels.vet(plan); !compiled->ok()) {
    throw UsageError(fmt::format("the filter does not fit step {} of '{}':\n{}", step_,
                                 header.summary.stream, compiled->diagnostics));
  }
  kernel_ = kernels.kernel(plan);
  if (!compilation().needs.is_empty() || compilation().needs.lists_ids) {
    throw UsageError(
        "a reader's filter sees each record alone, so it cannot use features, HISTOGRAM or STEER; "
        "`stage --from` and `replay` can");
  }
  arguments_ = jit::bind(compilation().parameters, op.parameters);
}

wire::Table ReaderFilter::apply(const wire::Table& table, jit::Progress& progress,
                                double time_limit) const {
  return kernel_->cook({step_, info_, arguments_}, table, progress, time_limit);
}

}  // namespace jitstager::stager
