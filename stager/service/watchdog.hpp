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
#include "stager/control/progress_monitor.hpp"
#include "stager/service/stager_group.hpp"

namespace jitstager::stager {

/// Thread-safe.
class Watchdog {
 public:
  /// In seconds.
  struct Limits {
    double silence;  ///< Of any one process.
    double idle;     ///< Of all together.
  };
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

  /// The limits for a job that has work to finish and nobody else to wait for. They hold at first.
  Limits strict_limits() const;
  void set_limits(const Limits& limits);
  /// Without a meter, progress is the main thread's, except while that waits for other processes.
  void set_meter(Meter meter);

  /// The seconds since the job last made progress.
  double idle() const;
  /// If some process has been silent for the timeout, a sentence that names it; otherwise empty.
  std::string silence() const;

 private:
  void run();
  void tick();
  bool has_progressed();
  void attach(StagerGroup* group);
  std::string describe_silence() const;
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
  Limits limits_;
  double idle_limit_in_force_ = 0;
  double time_under_limit_ = 0;  ///< A tighter limit counts only from when it was set.
  std::thread thread_;
};

}  // namespace jitstager::stager
