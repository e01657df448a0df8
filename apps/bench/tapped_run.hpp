// A tap in a run of its own, with one stager.
#pragma once

#include <smarttap.h>

#include "apps/bench/atoms.hpp"
#include "apps/tools/launch/live_run.hpp"

namespace jitstager::apps {

/// Returns the stream's steps from the journal, in order.
std::vector<files::StepSummary> journalled_steps(const Path& out, const std::string& stream);

class TappedRun {
 public:
  /// Settings under which the kernel only fills the tap's buffers, and no stager competes for the
  /// cores.
  static wire::TapSettings unsent(wire::Strategy strategy = wire::Strategy::fused) {
    return {.transport = wire::Transport::null,
            .when_late = wire::WhenLate::wait,
            .strategy = strategy};
  }

  /// The run goes in a scratch directory, so `launch.out` need not be set.
  TappedRun(stager::Launch launch, stager::KernelCache& kernels);
  TappedRun(const wire::Operator& op, const wire::TapSettings& settings,
            stager::KernelCache& kernels)
      : TappedRun({.operators = {{"", op}}, .taps = settings}, kernels) {}
  ~TappedRun();

  std::string directory() const { return scratch_.path(); }
  /// Gives the atoms to the tap, and returns the seconds from smarttap_begin to the end of
  /// smarttap_end.
  double step(const Atoms& atoms);
  void reserve(size_t bytes) { check(smarttap_reserve(tap_, bytes)); }
  void flush() { check(smarttap_flush(tap_)); }
  /// As step(), but it returns only once the step is stored.
  double blocked(const Atoms& atoms);
  /// The allocations that the simulation's thread made in the last step.
  uint64_t allocations() const { return allocations_; }
  std::vector<files::StepSummary> stored_steps() const {
    return journalled_steps(directory(), "atoms");
  }

  bool box = false;  ///< Whether steps have the unit cube as their box, with fixed faces.

 private:
  void check(int code) const;

  ScratchDirectory scratch_;
  LiveRun run_;
  smarttap* tap_ = nullptr;
  int64_t timestep_ = 0;
  uint64_t allocations_ = 0;
};

}  // namespace jitstager::apps
