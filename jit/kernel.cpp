#include "jit/kernel.hpp"

#include <algorithm>
#include <cfenv>
#include <cmath>
#include <utility>

#include "formats/posix/clock.hpp"
#include "jit/kernel_call.h"

namespace jitstager::jit {
namespace {

/// A simulation may flush denormals, round differently or trap on NaN. Kernels must not, and must
/// leave its exception flags as they were.
class DefaultArithmetic {
 public:
  DefaultArithmetic() {
    std::fegetenv(&host_);
    std::fesetenv(FE_DFL_ENV);
  }
  ~DefaultArithmetic() { std::fesetenv(&host_); }

 private:
  std::fenv_t host_{};
};

void describe_step(const Scene& scene, KernelCall& call) {
  const wire::Box& box = scene.info.box;
  const auto inverse = box.inverse_cell();
  call.index = static_cast<long long>(scene.step);
  call.timestep = scene.info.timestep;
  call.time = scene.info.time.value_or(NAN);
  for (size_t axis = 0; axis < 3; ++axis) {
    call.lo[axis] = box.lo[axis];
    call.hi[axis] = box.hi[axis];
    call.periodic[axis] = box.periodic(axis) ? 1 : 0;
    std::ranges::copy(box.cell[axis], call.cell[axis]);
    std::ranges::copy(inverse[axis], call.inverse_cell[axis]);
  }
}

}  // namespace

Kernel::Kernel(Compilation compilation, wire::Strategy strategy)
    : compilation_(std::move(compilation)),
      needs_marks_(compilation_.has_batch || strategy == wire::Strategy::two_pass),
      code_(provider().link(compilation_.object)) {}

bool Kernel::run(const Scene& scene, std::span<const char* const> arrays, uint64_t count,
                 std::span<char* const> outputs, double deadline, Scratch& scratch,
                 Progress& progress) const {
  const DefaultArithmetic arithmetic;
  if (needs_marks_) scratch.marks.assign(count, 0);
  scratch.attributes.clear();
  for (const wire::Attribute& attribute : scene.info.attributes) {
    if (!attribute.text) scratch.attributes.push_back(attribute.number);
  }
  scratch.outputs.clear();
  for (size_t c = 0; c < outputs.size(); ++c) {
    scratch.outputs.push_back(outputs[c] + progress.kept * width(compilation_.output[c].type));
  }

  KernelCall call{};
  describe_step(scene, call);
  call.count = static_cast<long long>(count);
  call.arrays = arrays.data();
  call.outputs = scratch.outputs.data();
  call.marks = scratch.marks.data();
  call.attributes = scratch.attributes.data();
  call.arguments = scene.arguments.data();
  call.expired = [](KernelCall* asking) { return posix::steady_time() > asking->deadline ? 1 : 0; };
  call.deadline = deadline;
  call.faults = static_cast<long long>(progress.faults.count);
  call.first_fault = static_cast<int>(progress.faults.line << 8 | uint8_t(progress.faults.kind));
  call.runaways = static_cast<int>(progress.runaways);
  code_->call(call);
  if (call.abandoned != 0) return false;

  progress.records_in += count;
  progress.kept += call.kept;
  progress.faults = {static_cast<uint64_t>(call.faults),
                     static_cast<uint32_t>(call.first_fault >> 8),
                     static_cast<wire::FaultKind>(call.first_fault & 0xff)};
  progress.runaways = call.runaways;
  return true;
}

wire::Table Kernel::cook(const Scene& scene, const wire::Table& raw, Progress& progress,
                         double time_limit) const {
  wire::Table cooked = wire::Table::allocate(compilation_.output, raw.rows);
  const uint64_t kept_earlier = std::exchange(progress.kept, 0);
  Scratch scratch;
  if (!run(scene, raw.columns, raw.rows, cooked.columns, posix::steady_time() + time_limit, scratch,
           progress)) {
    progress.runaways = runaways_to_give_up;
    if (progress.faults.count == 0) progress.faults.kind = wire::FaultKind::time_limit;
    run(scene, raw.columns, raw.rows, cooked.columns, INFINITY, scratch, progress);
  }
  cooked.rows = progress.kept;
  progress.kept += kept_earlier;
  return cooked;
}

}  // namespace jitstager::jit
