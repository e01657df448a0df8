// The stagers of one run, as one of them sees them. It hides MPI.
//
// After start-up they exchange only point-to-point messages: those of the protocol, those of
// collective jobs such as storing a step, and the watchdogs' reports. No call here has a deadline
// of its own; the Watchdog has one for all of them.
#pragma once

#include <cstdint>
#include <memory>
#include <set>
#include <string>
#include <vector>

#include "formats/posix/socket.hpp"

namespace jitstager::stager {

/// The main thread and the watchdog's may use it at once.
class StagerGroup {
 public:
  enum class Kind : uint8_t { protocol, collective, report };
  struct Message {
    Kind kind;
    uint32_t from;
    std::string bytes;
  };

  virtual ~StagerGroup() = default;

  virtual uint32_t rank() const = 0;
  virtual uint32_t size() const = 0;
  /// Collective. It is for the small values of start-up.
  virtual std::vector<std::string> all_gather(const std::string& ours) = 0;
  /// Collective. Messages that come meanwhile are kept.
  virtual void wait_for_all() = 0;
  /// Does not wait. Messages from one stager to another arrive in order, and may have any size.
  virtual void send(Kind kind, uint32_t to, std::string bytes) = 0;
  /// Whether a message is on its way, which a large one is only while both ends poll.
  virtual bool is_transferring() const = 0;
  /// The messages that have come, other than reports.
  virtual std::vector<Message> poll() = 0;
  /// Waits for some of those without spinning, as MPI's own waits would.
  virtual std::vector<Message> await() = 0;
  virtual std::vector<Message> poll_reports() = 0;
  /// Whether a thread is in one of the calls that wait.
  virtual bool is_waiting() const = 0;
  /// Ends all the stagers at once.
  virtual void abort(int status) = 0;
};

/// The number of hosts that the stagers run on. The call is collective.
inline size_t count_hosts(StagerGroup& group) {
  const std::vector<std::string> hosts = group.all_gather(posix::host_name());
  return std::set(hosts.begin(), hosts.end()).size();
}

/// Initialises MPI, and finalises it when destroyed. MPI counts bytes in an int, so a message goes
/// in parts of at most `max_part` bytes.
std::unique_ptr<StagerGroup> make_mpi_group(size_t max_part = 1 << 30);

}  // namespace jitstager::stager
