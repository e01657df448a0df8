// The deadlines that follow from --connect-timeout, in seconds. docs/cluster.md lists every wait.
#pragma once

#include <algorithm>

namespace jitstager::stager {

/// How long stagers wait for a stream that has lost a tap, if the launch says to wait. Stagers that
/// stay for their taps also wait this long for a frozen stager.
constexpr double lost_tap_wait = 3600;

/// How long a tap may take to answer a swap.
inline double fence_timeout(double timeout) { return std::min(timeout, 5.0); }

/// How long work may make no progress before a command fails or a job is ended. The least value
/// leaves time for a stalled compiler to be replaced, and for subscribers to take the last steps.
inline double idle_limit(double timeout) { return std::max(timeout, 15.0); }

/// How long MPI may take to start or to end, which it does without showing its progress.
inline double mpi_limit(double timeout) { return std::max(5 * timeout, 20.0); }

}  // namespace jitstager::stager
