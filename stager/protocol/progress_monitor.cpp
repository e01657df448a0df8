#include "stager/protocol/progress_monitor.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <numeric>
#include <utility>

#include "stager/control/deadlines.hpp"

namespace jitstager::stager {

std::string JobState::describe_silence(const std::string& member) const {
  return fmt::format("{} {} has been silent for {:.0f} s", member, quietest, silence);
}

// The extra second lets the stagers first tell their taps who is silent.
JobLimits JobLimits::strict(double timeout) { return {timeout + 1, idle_limit(timeout)}; }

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

std::string ProgressMonitor::check(const JobLimits& limits, const std::string& member) {
  if (limits.idle < std::exchange(idle_limit_, limits.idle)) idle_limit_since_ = clock_;
  const JobState job = state();
  if (job.silence > limits.silence) return job.describe_silence(member);
  if (std::min(job.idle, clock_ - idle_limit_since_) <= limits.idle) return "";
  return fmt::format("the {}s have made no progress for {:.0f} s; check the disk", member,
                     job.idle);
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
