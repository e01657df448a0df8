#include "stager/service/watchdog.hpp"

#include <fcntl.h>
#include <fmt/format.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <cstring>

#include "formats/posix/clock.hpp"
#include "formats/posix/console.hpp"
#include "formats/posix/process.hpp"
#include "stager/control/deadlines.hpp"

namespace jitstager::stager {

Watchdog::Membership::Membership(Watchdog& watchdog, StagerGroup& group)
    : watchdog_(watchdog), group_(group) {
  watchdog.attach(&group);
}

Watchdog::Membership::~Membership() {
  watchdog_.set_limits(JobLimits::strict(watchdog_.timeout_));
  group_.wait_for_all();
  watchdog_.attach(nullptr);
}

Watchdog::Watchdog(std::string member, double timeout, Path launch_file)
    : member_(std::move(member)),
      timeout_(timeout),
      period_(std::clamp(timeout / 32, 0.01, 0.25)),
      launch_file_(std::move(launch_file)),
      monitor_(0, 1, period_, posix::steady_time()),
      limits_{idle_limit(timeout), idle_limit(timeout)} {
  ::pthread_getcpuclockid(::pthread_self(), &main_thread_);
  thread_ = posix::start_quiet_thread([this] { run(); });
}

Watchdog::~Watchdog() {
  {
    const std::scoped_lock lock(mutex_);
    stopping_ = true;
  }
  stopping_changed_.notify_one();
  thread_.join();
}

void Watchdog::set_limits(const JobLimits& limits) {
  const std::scoped_lock lock(mutex_);
  limits_ = limits;
}

void Watchdog::set_meter(Meter meter) {
  const std::scoped_lock lock(mutex_);
  meter_ = std::move(meter);
}

void Watchdog::attach(StagerGroup* group) {
  const std::scoped_lock lock(mutex_);
  group_ = group;
  monitor_ = ProgressMonitor(group != nullptr ? group->rank() : 0,
                             group != nullptr ? group->size() : 1, period_, posix::steady_time());
}

JobState Watchdog::state() const {
  const std::scoped_lock lock(mutex_);
  return monitor_.state();
}

void Watchdog::run() {
  std::unique_lock lock(mutex_);
  while (!stopping_changed_.wait_for(lock, std::chrono::duration<double>(period_),
                                     [this] { return stopping_; })) {
    tick();
  }
}

bool Watchdog::has_progressed() {
  // MPI's own waits poll, as it starts and ends, so the CPU time that they use shows nothing.
  if (!meter_ && (group_ == nullptr || group_->is_waiting())) return false;
  const double reading = meter_ ? meter_() : posix::read_clock(main_thread_);
  return std::exchange(last_reading_, reading) != reading;
}

void Watchdog::tick() {
  monitor_.tick(posix::steady_time(), has_progressed());
  const bool has_launcher =
      ::utimensat(AT_FDCWD, launch_file_.c_str(), nullptr, 0) == 0 || errno != ENOENT;
  if (group_ == nullptr) {
    if (const double idle = monitor_.state().idle; idle > mpi_limit(timeout_)) {
      end_job(
          fmt::format("MPI has waited {:.0f} s for the other {}s to start or end", idle, member_));
    }
    return;
  }
  for (const StagerGroup::Message& message : group_->poll_reports()) {
    JobState report;
    std::memcpy(&report, message.bytes.data(), sizeof report);
    monitor_.hear(message.from, report);
  }
  const JobState report = monitor_.report();
  for (const uint32_t listener : monitor_.listeners())
    group_->send(StagerGroup::Kind::report, listener,
                 {reinterpret_cast<const char*>(&report), sizeof report});

  // The main thread would tighten the limits for these two, but it may be the one that is stuck.
  const JobLimits limits = interrupted() || !has_launcher ? JobLimits::strict(timeout_) : limits_;
  if (const std::string reason = monitor_.check(limits, member_); !reason.empty()) end_job(reason);
}

void Watchdog::end_job(const std::string& reason) {
  ::alarm(10);  // Both printing and MPI_Abort can hang too.
  print_error(reason + ", so the job ends");
  if (group_ != nullptr) group_->abort(1);
  std::_Exit(1);
}

}  // namespace jitstager::stager
