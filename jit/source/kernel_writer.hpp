// Writes a kernel as C. It is a translation unit of its own, so a snippet's names and macros cannot
// touch it; the snippet's functions are linked and inlined into it afterwards.
#pragma once

#include <string>
#include <vector>

#include "jit/source/outputs.hpp"

namespace jitstager::jit {

constexpr const char* kernel_symbol = "jitstager_kernel";

/// The most loop iterations allowed in one call of a FILTER or FIELD.
constexpr int64_t loop_budget = 1'000'000;
/// A snippet's loops check the budget and the deadline after this many iterations. A power of two.
constexpr int64_t loop_report_period = 4096;

struct KernelSource {
  std::string c;
  std::vector<ColumnUse> column_uses;
};

KernelSource write_kernel(const KernelPlan& plan, const RecordModel& model, const Roles& roles,
                          const std::vector<Output>& outputs);

}  // namespace jitstager::jit
