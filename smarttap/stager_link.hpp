// A tap's connection to its stager. One thread owns it.
#pragma once

#include <map>
#include <set>
#include <vector>

#include "smarttap/pending_block.hpp"
#include "smarttap/transport/channel.hpp"
#include "smarttap/transport/endpoint.hpp"

namespace jitstager::tap {

class StagerLink {
 public:
  /// Opens an endpoint and says hello, to which it adds the endpoint's address.
  StagerLink(const wire::Contact& contact, wire::Hello hello);

  const std::string& key() const { return key_; }
  /// Returns a name such as "stager 3", for error messages.
  const std::string& name() const { return name_; }

  void send(const wire::Message& message);
  /// Asks the stager to pull the block. Unless the stager has `mapped` the tap's memory, the block
  /// is registered for fi_read.
  void offer(wire::Block block, bool mapped);
  void withdraw(uint64_t step) { exposed_.erase(step); }
  /// These three send nothing if the stager has been told the same already.
  void tell_phases(wire::Phases phases);
  void tell_waiting(bool waiting);
  void close();

  /// Returns the messages that have come, and sends a heartbeat if one is due. Packets that are not
  /// the stager's are ignored.
  std::vector<wire::Message> poll(double seconds);
  void wake() { endpoint_.wake(); }

  bool has_failed() const { return endpoint_.has_failed(peer_); }
  /// The fabric's last error, as a clause to append to a message; empty if there has been none.
  std::string fabric_error() const { return endpoint_.last_error(); }
  /// Returns when the stager was last heard, or when the link was made if it never was.
  double last_heard() const { return last_heard_; }
  /// Returns what to add to this host's wall time to get the run's, once that is known.
  std::optional<double> clock_offset() const { return clock_offset_; }

 private:
  void read_clock();
  void learn(const wire::ClockReading& reading);

  std::string key_;
  std::string name_;
  double heartbeat_period_;
  transport::Endpoint endpoint_;
  transport::Endpoint::Peer peer_;
  transport::Channel channel_;
  struct Exposed {
    /// A copy, for a small section or where the provider should not be given the buffer itself.
    wire::Table packed;
    transport::Registration registration;
  };
  std::map<uint64_t, std::vector<Exposed>> exposed_;
  std::set<std::string> kernels_sent_;
  double phases_told_ = 0;
  bool waiting_told_ = false;
  bool closed_ = false;
  double last_heard_;
  double last_sent_ = 0;

  std::optional<double> clock_offset_;
  double quickest_reading_ = HUGE_VAL;
  int readings_left_ = 0;
  double next_reading_ = 0;
};

}  // namespace jitstager::tap
