// Clocks, in seconds.
#pragma once

#include <ctime>

namespace jitstager::posix {

inline double read_clock(clockid_t clock) {
  timespec now{};
  clock_gettime(clock, &now);
  return static_cast<double>(now.tv_sec) + 1e-9 * static_cast<double>(now.tv_nsec);
}

/// Use this for durations and deadlines within a process.
inline double steady_time() { return read_clock(CLOCK_MONOTONIC); }
/// Use this for times that are compared between processes.
inline double wall_time() { return read_clock(CLOCK_REALTIME); }
/// Returns what to add to our wall time to get another host's, which read `theirs` between our
/// `before` and `after`. It is zero unless the clocks provably differ.
inline double clock_offset(double before, double theirs, double after) {
  return theirs >= before && theirs <= after ? 0 : theirs - (before + after) / 2;
}
/// CPU time of all this process's threads.
inline double cpu_time() { return read_clock(CLOCK_PROCESS_CPUTIME_ID); }

}  // namespace jitstager::posix
