#include "stager/service/tap_server.hpp"

#include <fmt/format.h>

#include "formats/posix/clock.hpp"
#include "formats/posix/console.hpp"
#include "formats/posix/error.hpp"

namespace jitstager::stager {

TapServer::TapServer(transport::Endpoint& endpoint, std::string key,
                     const wire::TapSettings& settings, double clock_offset)
    : endpoint_(endpoint),
      key_(std::move(key)),
      timeout_(settings.timeout),
      check_period_(settings.heartbeat_period()),
      clock_offset_(clock_offset) {}

std::vector<Event> TapServer::poll(double seconds) {
  for (const std::string& packet : endpoint_.poll(seconds)) {
    try {
      receive(packet);
    } catch (const Error& error) {
      warn(std::string("a tap's message was ignored: ") + error.what());
    }
  }
  if (posix::steady_time() >= next_check_) find_lost_taps();
  return std::exchange(events_, {});
}

void TapServer::receive(const std::string& packet) {
  const ConnectionId tap = transport::Channel::id_of(packet);
  auto found = conversations_.find(tap);
  if (found == conversations_.end()) {
    const transport::Channel channel(key_, tap, transport::Channel::Side::answerer);
    if (finished_.contains(tap) || !channel.is_new(packet)) return;
    found = conversations_.emplace(tap, Conversation{channel}).first;
  }
  Conversation& conversation = found->second;
  if (conversation.dismissed || !conversation.channel.is_new(packet)) return;
  conversation.last_heard = posix::steady_time();
  for (const std::string& bytes : conversation.channel.receive(packet))
    take(tap, wire::decode_message(bytes));
}

void TapServer::take(ConnectionId tap, wire::Message message) {
  Conversation& conversation = conversations_.at(tap);
  const auto* hello = std::get_if<wire::Hello>(&message);
  if ((hello != nullptr) == conversation.peer.has_value()) throw Error("it is out of order");
  if (hello != nullptr) {
    conversation.peer = endpoint_.add_peer(hello->address);
    events_.emplace_back(event::TapConnected{tap, *hello});
  } else if (const auto* reading = std::get_if<wire::ClockReading>(&message)) {
    send(tap, wire::ClockReading{reading->tap, posix::wall_time() + clock_offset_});
  } else if (!std::holds_alternative<wire::Heartbeat>(message)) {
    events_.emplace_back(event::FromTap{tap, std::move(message)});
  }
}

void TapServer::find_lost_taps() {
  next_check_ = posix::steady_time() + check_period_;
  for (auto entry = conversations_.begin(); entry != conversations_.end();) {
    const auto& [tap, conversation] = *entry;
    const double silence = posix::steady_time() - conversation.last_heard;
    const bool broken = conversation.peer && endpoint_.has_failed(*conversation.peer);
    if (!broken && silence <= timeout_) {
      ++entry;
      continue;
    }
    if (conversation.peer) endpoint_.remove_peer(*conversation.peer);
    if (!conversation.dismissed) {
      const std::string reason =
          broken ? "its connection broke" : fmt::format("it was silent for {:.0f} s", silence);
      events_.emplace_back(event::TapLost{tap, reason + endpoint_.last_error()});
    }
    finished_.insert(tap);
    entry = conversations_.erase(entry);
  }
}

TapServer::Conversation* TapServer::active(ConnectionId tap) {
  const auto found = conversations_.find(tap);
  const bool is_active =
      found != conversations_.end() && found->second.peer && !found->second.dismissed;
  return is_active ? &found->second : nullptr;
}

void TapServer::send(ConnectionId tap, const wire::Message& message) {
  Conversation* conversation = active(tap);
  if (conversation == nullptr) return;
  for (std::string& packet :
       conversation->channel.seal(encode(message), transport::max_packet_size)) {
    endpoint_.send(*conversation->peer, std::move(packet));
  }
  conversation->dismissed = std::holds_alternative<wire::Dismiss>(message);
}

void TapServer::read(ConnectionId tap, const std::vector<transport::RemoteRange>& ranges,
                     std::function<void()> done) {
  const Conversation* conversation = active(tap);
  if (conversation != nullptr) endpoint_.read(*conversation->peer, ranges, std::move(done));
}

}  // namespace jitstager::stager
