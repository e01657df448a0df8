// The benchmarks' simulation: atoms in LAMMPS's layout, and a tap in a run of its own.
#pragma once

#include <smarttap.h>

#include <vector>

#include "apps/bench/by_hand.h"
#include "apps/tools/live_run.hpp"

namespace jitstager::apps {

struct Atoms {
  static constexpr size_t bytes_each = 68;
  /// Keeps the unit cube.
  static wire::Operator box_filter();

  explicit Atoms(size_t count);

  /// Puts about `fraction` of the atoms in the unit cube: each by chance, or else in runs of a few
  /// thousand, as in a simulation that sorts its atoms in space.
  void place(double fraction, bool clustered);

  AtomArrays arrays() const {
    return {id.size(), id.data(), type.data(), x.data(), v.data(), pe.data()};
  }
  /// The baseline of many rows: a memcpy of every array.
  void copy_to(char* into) const;
  wire::Layout layout() const;
  std::vector<const char*> bases() const;

  std::vector<int64_t> id;
  std::vector<int32_t> type;
  std::vector<double> x;
  std::vector<double> v;
  std::vector<double> pe;
};

class TappedRun {
 public:
  TappedRun(const wire::Operator& op, const wire::TapSettings& settings,
            stager::KernelShelf& kernels);
  ~TappedRun();

  std::string directory() const { return scratch_.path(); }
  /// Gives the atoms to the tap, and returns the seconds from smarttap_begin to the end of
  /// smarttap_end.
  double step(const Atoms& atoms);
  void flush() { check(smarttap_flush(tap_)); }
  /// From the journal, in order.
  std::vector<files::StepSummary> stored_steps() const;

 private:
  void check(int code) const;

  ScratchDirectory scratch_;
  LiveRun run_;
  smarttap* tap_ = nullptr;
  int64_t timestep_ = 0;
};

}  // namespace jitstager::apps
