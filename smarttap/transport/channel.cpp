#include "smarttap/transport/channel.hpp"

#include <sodium.h>

#include <cstring>
#include <utility>

#include "formats/posix/error.hpp"

namespace jitstager::transport {
namespace {

struct Header {
  uint64_t id;
  uint64_t sequence;
  uint32_t from;
  uint32_t is_last;
};

constexpr size_t tag_size = crypto_auth_BYTES;
static_assert(sizeof(Header) + tag_size == Channel::overhead);

Header header_of(std::string_view packet) {
  Header header{};
  if (packet.size() >= Channel::overhead) std::memcpy(&header, packet.data(), sizeof header);
  return header;
}

void start_sodium() {
  if (sodium_init() < 0) throw Error("cannot initialise libsodium");
}

}  // namespace

std::string random_key() {
  start_sodium();
  std::string key(crypto_auth_KEYBYTES, '\0');
  randombytes_buf(key.data(), key.size());
  return key;
}

uint64_t random_id() {
  start_sodium();
  uint64_t id = 0;
  randombytes_buf(&id, sizeof id);
  return id | 1;
}

Channel::Channel(std::string key, uint64_t id, Side side)
    : key_(std::move(key)), id_(id), side_(side) {
  start_sodium();
  if (key_.size() != crypto_auth_KEYBYTES) throw Error("the run's key has the wrong length");
}

uint64_t Channel::id_of(std::string_view packet) { return header_of(packet).id; }

std::string Channel::tag(std::string_view bytes) const {
  std::string tag(tag_size, '\0');
  crypto_auth(reinterpret_cast<unsigned char*>(tag.data()),
              reinterpret_cast<const unsigned char*>(bytes.data()), bytes.size(),
              reinterpret_cast<const unsigned char*>(key_.data()));
  return tag;
}

std::vector<std::string> Channel::seal(std::string_view message, size_t packet_size) {
  std::vector<std::string> packets;
  do {
    const std::string_view share = message.substr(0, packet_size - overhead);
    message.remove_prefix(share.size());
    const Header header{id_, sent_++, static_cast<uint32_t>(side_), message.empty() ? 1U : 0U};
    std::string& packet =
        packets.emplace_back(reinterpret_cast<const char*>(&header), sizeof header);
    packet += share;
    packet += tag(packet);
  } while (!message.empty());
  return packets;
}

bool Channel::expects(std::string_view packet) const {
  return header_of(packet).sequence == received_ && is_new(packet);
}

bool Channel::is_new(std::string_view packet) const {
  const Header header = header_of(packet);
  if (header.id == 0 || header.id != id_ || header.sequence < received_ ||
      early_.contains(header.sequence) || header.from == static_cast<uint32_t>(side_)) {
    return false;
  }
  const size_t covered = packet.size() - tag_size;
  return sodium_memcmp(tag(packet.substr(0, covered)).data(), packet.data() + covered, tag_size) ==
         0;
}

std::optional<std::string> Channel::open(std::string_view packet) {
  if (!expects(packet))
    throw Error("the message is not signed with this run's key, or is a replay");
  std::vector<std::string> messages;
  take_next(packet, messages);
  return messages.empty() ? std::nullopt : std::optional(std::move(messages[0]));
}

std::vector<std::string> Channel::receive(std::string_view packet) {
  std::vector<std::string> messages;
  if (const uint64_t sequence = header_of(packet).sequence; sequence != received_) {
    early_.emplace(sequence, packet);
    return messages;
  }
  take_next(packet, messages);
  while (const auto next = early_.extract(received_)) take_next(next.mapped(), messages);
  return messages;
}

void Channel::take_next(std::string_view packet, std::vector<std::string>& messages) {
  ++received_;
  partial_ += packet.substr(sizeof(Header), packet.size() - overhead);
  if (header_of(packet).is_last != 0) messages.push_back(std::exchange(partial_, {}));
}

}  // namespace jitstager::transport
