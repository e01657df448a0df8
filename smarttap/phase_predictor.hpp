// Learns the period of a simulation's compute phases from its calls of smarttap_phase. It reports a
// new estimate when the one that the stager has is off by more than a tenth.
#pragma once

#include <algorithm>
#include <array>
#include <cmath>
#include <optional>

#include "formats/wire/messages/messages.hpp"

namespace jitstager::tap {

class PhasePredictor {
 public:
  /// Returns what to tell the stager, if anything.
  std::optional<wire::Phases> mark(bool computes, double now) {
    if (computes == computing_) return std::nullopt;
    computing_ = computes;
    if (!computes) {
      computes_[cycles_ % remembered] = now - *began_;
      return std::nullopt;
    }
    if (began_) periods_[cycles_++ % remembered] = now - *began_;
    began_ = now;
    if (cycles_ == 0) return std::nullopt;
    const wire::Phases seen{now, median(computes_), median(periods_)};
    if (told_ && (now - told_->began < least_gap || !has_shifted(seen))) return std::nullopt;
    return told_ = seen;
  }

 private:
  /// Estimates are medians of this many cycles, so that an occasional long one, such as a cycle
  /// with an output in it, has no effect.
  static constexpr size_t remembered = 5;
  /// Reports are at least this many seconds apart, however erratic the simulation is.
  static constexpr double least_gap = 0.05;

  double median(std::array<double, remembered> values) const {
    const size_t count = std::min<size_t>(cycles_, remembered);
    std::sort(values.begin(), values.begin() + count);
    return values[(count - 1) / 2];
  }

  bool has_shifted(const wire::Phases& seen) const {
    const double tenth = told_->period / 10;
    return std::abs(seen.period - told_->period) > tenth ||
           std::abs(seen.compute - told_->compute) > told_->compute / 10 ||
           std::abs(std::remainder(seen.began - told_->began, told_->period)) > tenth;
  }

  bool computing_ = false;
  std::optional<double> began_;
  uint64_t cycles_ = 0;
  std::array<double, remembered> periods_{};
  std::array<double, remembered> computes_{};
  std::optional<wire::Phases> told_;
};

}  // namespace jitstager::tap
