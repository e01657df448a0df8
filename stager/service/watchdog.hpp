// Puts a deadline on every wait of one process of an MPI job, from before MPI starts until after it
// has ended. Its thread measures progress, exchanges reports with the other processes, and ends the
// job with a message when a deadline passes. That works wherever the other threads are stuck.
//
// Progress is CPU time that working threads use. A thread that waits for a frozen process or a dead
// disk uses none, while one that writes to a slow disk is woken for each part that is done.
#pragma once

#include <condition_variable>
#include <functional>
#include <mutex>
#include <optional>
#include <string>
#include <thread>

#include "formats/posix/file.hpp"
#include "stager/protocol/progress_monitor.hpp"
#include "stager/service/stager_group.hpp"

namespace jitstager::stager {

/// Thread-safe.
class Watchdog {
 public:
  /// Gives a number that changes whenever this process makes progress. The watchdog's thread calls
  /// it.
  using Meter = std::function<double()>;

  /// While this lives, the watchdog hears the job's other processes.
  class Membership {
   public:
    Membership(Watchdog& watchdog, StagerGroup& group);
    /// Waits until all the processes have come this far.
    ~Membership();

   private:
    Watchdog& watchdog_;
    StagerGroup& group_;
  };

  /// Call it on the main thread. `member` is what messages call a process, such as "stager".
  /// `timeout` is --connect-timeout. The launch file is touched at each tick, which shows a
  /// launcher that the job is not frozen as a whole.
  Watchdog(std::string member, double timeout, Path launch_file);
  ~Watchdog();

  void set_limits(const JobLimits& limits);
  /// Without a meter, progress is the main thread's, except while that waits for other processes.
  void set_meter(Meter meter);

  JobState state() const;

 private:
  void run();
  void tick();
  bool has_progressed();
  void attach(StagerGroup* group);
  [[noreturn]] void end_job(const std::string& reason);

  const std::string member_;
  const double timeout_;
  const double period_;
  const Path launch_file_;
  clockid_t main_thread_{};

  mutable std::mutex mutex_;
  std::condition_variable stopping_changed_;
  bool stopping_ = false;
  StagerGroup* group_ = nullptr;
  ProgressMonitor monitor_;
  Meter meter_;
  double last_reading_ = 0;
  JobLimits limits_;
  std::thread thread_;
};

}  // namespace jitstager::stager
