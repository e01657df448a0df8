#include "apps/bench/tapped_run.hpp"

#include "apps/bench/results.hpp"
#include "formats/posix/clock.hpp"
#include "formats/posix/error.hpp"

namespace jitstager::apps {

std::vector<files::StepSummary> journalled_steps(const Path& out, const std::string& stream) {
  std::vector<files::StepSummary> steps;
  files::JournalContents journal = files::read_journal(wire::RunDirectory(out).journal());
  for (auto& [index, step] : journal.steps[stream]) steps.push_back(std::move(step));
  return steps;
}

TappedRun::TappedRun(stager::Launch launch, stager::KernelCache& kernels)
    : run_((launch.out = scratch_.path(), std::move(launch)), 1, kernels) {
  if (run_.wait_until_ready() != 0) throw Error("the benchmark's stager did not start");
  const int code = smarttap_open(&tap_, "atoms", 0, 1);
  check(code);
}

TappedRun::~TappedRun() {
  smarttap_close(tap_);
  run_.stop_stagers();
}

double TappedRun::step(const Atoms& atoms) {
  const wire::Layout layout = atoms.layout();
  const std::vector<const char*> bases = atoms.bases();
  const uint64_t before = allocations_of_this_thread();
  const double start = posix::steady_time();
  check(smarttap_begin(tap_, timestep_++, NAN));
  check(smarttap_attribute(tap_, "dt", 0.005));
  constexpr std::array<double, 6> corners{0, 0, 0, 1, 1, 1};
  if (box) check(smarttap_box(tap_, corners.data(), &corners[3], nullptr, "ff ff ff"));
  for (size_t c = 0; c < layout.columns.size(); ++c) {
    const auto [array, offset, stride, scale] = layout.access[c];
    check(smarttap_field(tap_, layout.columns[c].name.c_str(),
                         static_cast<smarttap_type>(layout.columns[c].type), bases[array] + offset,
                         stride));
  }
  check(smarttap_end(tap_, atoms.id.size()));
  allocations_ = allocations_of_this_thread() - before;
  return posix::steady_time() - start;
}

double TappedRun::blocked(const Atoms& atoms) {
  const double seconds = step(atoms);
  flush();
  return seconds;
}

void TappedRun::check(int code) const {
  if (code != SMARTTAP_OK) throw Error(smarttap_error(tap_));
}

}  // namespace jitstager::apps
