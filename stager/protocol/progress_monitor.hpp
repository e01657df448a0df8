// Works out, at one member of an MPI job, for how long the job has made no progress and which
// member has gone silent. It is a pure state machine; service/watchdog.hpp drives it.
//
// Every member sends member 0 a report at each tick, and member 0 sends each of them its view of
// the whole job. Progress counts only while all members are heard, because a step needs them all.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

namespace jitstager::stager {

struct JobState {
  double idle = 0;        ///< The seconds since the last progress.
  double silence = 0;     ///< The longest that any member has not been heard for,
  uint32_t quietest = 0;  ///< and which member that is.

  /// `member` is what to call one, such as "stager".
  std::string describe_silence(const std::string& member) const;
};

/// The seconds after which the job is ended.
struct JobLimits {
  double silence = 0;  ///< Of any one member.
  double idle = 0;     ///< Of all together.

  /// For a job that has work to finish and nobody else to wait for. `timeout` is --connect-timeout.
  static JobLimits strict(double timeout);
};

class ProgressMonitor {
 public:
  /// `period` is the time that should pass from one tick to the next.
  ProgressMonitor(uint32_t rank, uint32_t size, double period, double now);

  /// Time for which this member was itself stopped, as when a whole job is suspended, does not
  /// count.
  void tick(double now, bool has_progressed);
  void hear(uint32_t from, const JobState& report);

  /// The members that are to get report().
  std::vector<uint32_t> listeners() const;
  JobState report() const;
  /// As of the last tick.
  JobState state() const;
  /// Call it after each tick. Returns why the job must end, or else the empty string. A limit on
  /// idleness counts only from when it was last tightened.
  std::string check(const JobLimits& limits, const std::string& member);

 private:
  uint32_t rank_;
  double period_;
  double last_tick_;
  double clock_ = 0;  ///< The time that this member has been running for. The others are on it.
  double last_progress_ = 0;        ///< At member 0, of any member; at the others, their own.
  std::vector<double> last_heard_;  ///< At member 0, of all members; at the others, of member 0.
  JobState from_leader_;
  double idle_limit_ = 0;
  double idle_limit_since_ = 0;
};

}  // namespace jitstager::stager
