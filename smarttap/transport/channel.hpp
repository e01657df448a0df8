// One side of a conversation in authenticated packets.
//
// Whoever can send an operator runs code in the job, so every packet carries a MAC under the run's
// key. It covers the conversation's random id, the direction and a sequence number, which is why a
// packet cannot be replayed, reflected or moved to another conversation. Nothing is encrypted.
#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace jitstager::transport {

/// These two draw on the system's random source.
std::string random_key();
uint64_t random_id();

class Channel {
 public:
  enum class Side : uint8_t { caller, answerer };

  /// The bytes that a packet adds to its share of a message.
  static constexpr size_t overhead = 56;

  Channel(std::string key, uint64_t id, Side side);

  /// Returns the id of the conversation that a packet claims to belong to, or 0 if it is too short
  /// to be a packet.
  static uint64_t id_of(std::string_view packet);

  std::vector<std::string> seal(std::string_view message, size_t packet_size);

  /// Whether this is the authentic next packet from the other side.
  bool expects(std::string_view packet) const;
  /// Returns a message once its last packet has come. Throws Error, and changes nothing, for a
  /// packet that is not expected.
  std::optional<std::string> open(std::string_view packet);

  /// These two are for a fabric, which delivers packets in order but may report them in another.
  /// Whether this is an authentic packet from the other side that has not come before.
  bool is_new(std::string_view packet) const;
  /// Takes a packet that is new, and returns the messages that are now whole and next in order.
  std::vector<std::string> receive(std::string_view packet);

 private:
  void take_next(std::string_view packet, std::vector<std::string>& messages);
  std::string tag(std::string_view bytes) const;

  std::string key_;
  uint64_t id_;
  Side side_;
  uint64_t sent_ = 0;
  uint64_t received_ = 0;
  std::string partial_;
  std::map<uint64_t, std::string> early_;  ///< By sequence number.
};

}  // namespace jitstager::transport
