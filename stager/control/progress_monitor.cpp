#include "stager/control/progress_monitor.hpp"

#include <algorithm>
#include <numeric>
#include <utility>

namespace jitstager::stager {

ProgressMonitor::ProgressMonitor(uint32_t rank, uint32_t size, double period, double now)
    : rank_(rank), period_(period), last_tick_(now), last_heard_(rank == 0 ? size : 1) {}

void ProgressMonitor::tick(double now, bool has_progressed) {
  clock_ += std::min(now - std::exchange(last_tick_, now), 4 * period_);
  if (has_progressed) last_progress_ = clock_;
  if (rank_ == 0) last_heard_[0] = clock_;
}

void ProgressMonitor::hear(uint32_t from, const JobState& report) {
  last_heard_.at(from) = clock_;
  if (rank_ == 0) {
    last_progress_ = std::max(last_progress_, clock_ - report.idle);
  } else {
    from_leader_ = report;
  }
}

std::vector<uint32_t> ProgressMonitor::listeners() const {
  if (rank_ != 0) return {0};
  std::vector<uint32_t> others(last_heard_.size() - 1);
  std::iota(others.begin(), others.end(), 1);
  return others;
}

JobState ProgressMonitor::report() const {
  return rank_ == 0 ? state() : JobState{.idle = clock_ - last_progress_};
}

JobState ProgressMonitor::state() const {
  const auto quietest = std::ranges::min_element(last_heard_);
  const double silence = clock_ - *quietest;
  if (rank_ == 0) {
    return {std::max(clock_ - last_progress_, silence), silence,
            static_cast<uint32_t>(quietest - last_heard_.begin())};
  }
  const double idle = from_leader_.idle + silence;
  if (silence > from_leader_.silence) return {idle, silence, 0};
  return {idle, from_leader_.silence, from_leader_.quietest};
}

}  // namespace jitstager::stager
