// A stager's conversations with its taps: authentication, heartbeats, clocks and remote reads.
#pragma once

#include <map>
#include <set>
#include <utility>
#include <variant>

#include "formats/wire/messages/messages.hpp"
#include "smarttap/transport/channel.hpp"
#include "smarttap/transport/endpoint.hpp"

namespace jitstager::stager {

using TapId = uint64_t;

/// The main thread owns it.
class TapServer {
 public:
  struct Lost {
    std::string reason;
  };

  /// A tap's first event is its Hello. After Lost there are none.
  struct Event {
    TapId tap;
    std::variant<wire::Message, Lost> what;
  };

  TapServer(transport::Endpoint& endpoint, std::string key, const wire::TapSettings& settings,
            double clock_offset);

  std::vector<Event> poll(double seconds);
  /// Sends heartbeats, and adds to the next poll the taps that have gone silent.
  void beat(const std::function<wire::Heartbeat(TapId)>& heartbeat_for);
  void shorten_timeout(double seconds) { timeout_ = std::min(timeout_, seconds); }

  /// These do nothing for a tap that is lost or dismissed.
  void send(TapId tap, const wire::Message& message);
  void read(TapId tap, const std::vector<transport::RemoteRange>& ranges,
            std::function<void()> done);
  void dismiss(TapId tap, const std::string& reason);

  /// Any thread may ask.
  uint64_t bytes_read() const { return endpoint_.bytes_read(); }

 private:
  struct Conversation {
    transport::Channel channel;
    std::optional<transport::Endpoint::Peer> peer;
    double last_heard = 0;
    bool dismissed = false;
  };

  Conversation* active(TapId tap);
  void receive(const std::string& packet);

  transport::Endpoint& endpoint_;
  std::string key_;
  double timeout_;
  double clock_offset_;
  std::map<TapId, Conversation> conversations_;
  std::set<TapId> finished_;  ///< So that a recorded hello cannot start one again.
  std::vector<Event> events_;
};

}  // namespace jitstager::stager
