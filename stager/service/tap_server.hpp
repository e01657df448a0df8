// A stager's conversations with its taps: authentication, silence, clocks and remote reads.
#pragma once

#include <map>
#include <set>
#include <utility>
#include <variant>

#include "formats/wire/messages/messages.hpp"
#include "smarttap/transport/channel.hpp"
#include "smarttap/transport/endpoint.hpp"
#include "stager/protocol/events.hpp"

namespace jitstager::stager {

/// The main thread owns it.
class TapServer {
 public:
  TapServer(transport::Endpoint& endpoint, std::string key, const wire::TapSettings& settings,
            double clock_offset);

  /// A connection's first event is TapConnected, and after TapLost it has none. It says that no tap
  /// is mapped; the caller finds that out.
  std::vector<Event> poll(double seconds);
  void shorten_timeout(double seconds) { timeout_ = std::min(timeout_, seconds); }

  /// These do nothing for a tap that is lost, or that has been sent a Dismiss.
  void send(ConnectionId tap, const wire::Message& message);
  void read(ConnectionId tap, const std::vector<transport::RemoteRange>& ranges,
            std::function<void()> done);

  /// Any thread may ask.
  uint64_t bytes_read() const { return endpoint_.bytes_read(); }

 private:
  struct Conversation {
    transport::Channel channel;
    std::optional<transport::Endpoint::Peer> peer;
    double last_heard = 0;
    bool dismissed = false;
  };

  Conversation* active(ConnectionId tap);
  void receive(const std::string& packet);
  void take(ConnectionId tap, wire::Message message);
  void find_lost_taps();

  transport::Endpoint& endpoint_;
  std::string key_;
  double timeout_;
  double check_period_;
  double next_check_ = 0;
  double clock_offset_;
  std::map<ConnectionId, Conversation> conversations_;
  std::set<ConnectionId> finished_;  ///< So that a recorded hello cannot start one again.
  std::vector<Event> events_;
};

}  // namespace jitstager::stager
