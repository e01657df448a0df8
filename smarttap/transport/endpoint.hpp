// Packets and remote reads over libfabric. Packets may be reported out of order; a Channel mends
// that.
//
// One thread owns an endpoint and must keep calling poll(), even for a peer's reads of its memory
// to make progress. No provider reports that an idle peer has died, so owners use heartbeats.
#pragma once

#include <atomic>
#include <deque>
#include <functional>
#include <map>
#include <memory>
#include <set>
#include <span>
#include <string>
#include <vector>

#include "smarttap/transport/domain.hpp"

namespace jitstager::transport {

constexpr size_t max_packet_size = 8192;

/// A run of bytes to copy from a peer's registered memory.
struct RemoteRange {
  uint64_t address = 0;
  uint64_t key = 0;
  char* into = nullptr;
  size_t size = 0;
};

class Endpoint {
 public:
  using Peer = uint64_t;

  Endpoint(const std::string& provider, const std::string& host);
  ~Endpoint();

  Domain& domain() { return domain_; }

  Peer add_peer(const std::string& address);
  /// Drops what is queued for the peer. The `done` of its unfinished reads is never called.
  void remove_peer(Peer peer);
  /// Whether an operation with the peer has failed. Nothing more is then sent to it.
  bool has_failed(Peer peer) const;
  /// The last error of any operation, as a clause to append to a message; empty if there has been
  /// none. A receive that fails has no known peer, and shows only as that peer's silence.
  const std::string& last_error() const { return last_error_; }
  /// Grows as reads make progress.
  uint64_t bytes_read() const { return bytes_read_; }
  bool is_idle() const;

  void send(Peer peer, std::string packet);

  /// Calls `done` from a later poll() once all ranges have arrived, or at once if there are none.
  /// `done` is kept until the fabric has let go of the memory, so it can be that memory's owner.
  void read(Peer peer, const std::vector<RemoteRange>& ranges, std::function<void()> done);

  /// Waits up to `seconds` for something to happen, and returns the packets that came. Throws Error
  /// if the endpoint as a whole has failed.
  std::vector<std::string> poll(double seconds);
  /// Makes a poll() return early. Any thread may call this.
  void wake();

 private:
  struct Pull;
  struct Operation;
  struct PeerState {
    fi_addr_t address;
    std::deque<std::unique_ptr<Operation>> queue;
    double refused_since = 0;  ///< When the provider began to answer "try again".
    bool was_connected = false;
    bool failed = false;
  };

  /// Whether no send or read is with the provider.
  bool has_only_receives() const;
  ssize_t post(std::unique_ptr<Operation>& operation, fi_addr_t address);
  /// Returns the seconds after which to try again.
  double post_queued();
  void complete(void* context, bool succeeded, size_t size, std::vector<std::string>& packets);
  void note_error(int code);
  /// Reads the completion queue, waiting for up to `seconds` if it is empty.
  ssize_t read_completions(std::span<fi_cq_msg_entry> entries, double seconds);

  Domain domain_;
  Peer last_peer_ = 0;
  double eager_until_ = 0;
  std::string last_error_;
  std::atomic<uint64_t> bytes_read_ = 0;
  const bool can_block_ = domain_.rules().can_block;
  std::atomic<bool> is_woken_ = false;
  std::map<Peer, PeerState> peers_;
  std::set<Peer> queued_;  ///< The peers whose queues may hold something.
  std::vector<std::unique_ptr<Operation>> idle_receives_;
  std::map<void*, std::unique_ptr<Operation>> posted_;
};

}  // namespace jitstager::transport
