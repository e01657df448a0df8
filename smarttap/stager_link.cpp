#include "smarttap/stager_link.hpp"

#include "formats/posix/clock.hpp"
#include "formats/posix/socket.hpp"

namespace jitstager::tap {

StagerLink::StagerLink(const wire::Contact& contact, const Identity& identity,
                       const transport::MemoryFile* memory)
    : identity_(identity),
      key_(contact.key),
      heartbeat_period_(contact.settings.heartbeat_period()),
      endpoint_(contact.provider, posix::address_towards(contact.host)),
      channel_(contact.key, transport::random_id(), transport::Channel::Side::caller) {
  const uint32_t stager = wire::stager_of(identity.rank, identity.ranks, contact.addresses.size());
  name_ = "stager " + std::to_string(stager);
  peer_ = endpoint_.add_peer(contact.addresses.at(stager));
  send(wire::Hello{identity.stream, identity.rank, identity.ranks, endpoint_.domain().address(),
                   memory != nullptr ? memory->path() : "",
                   memory != nullptr ? memory->name() : ""});
}

void StagerLink::send(const wire::Message& message) {
  for (std::string& packet : channel_.seal(encode(message), transport::max_packet_size)) {
    endpoint_.send(peer_, std::move(packet));
  }
  last_sent_ = posix::steady_time();
}

void StagerLink::offer(const Parcel& parcel, uint64_t first_step, bool mapped) {
  wire::Frame frame = parcel.as_block(identity_, first_step).frame;
  if (!kernels_sent_.insert(frame.kernel).second) frame.kernel_source.clear();
  for (size_t s = 0; s < frame.sections.size() && !mapped; ++s) {
    using Kind = wire::Section::Kind;
    const wire::Section& section = frame.sections[s];
    if (section.rows == 0 || section.kind == Kind::subjects) continue;
    const posix::Mapping& memory =
        (section.kind == Kind::raw_records ? parcel.raw : parcel.cooked).buffer->mapping();
    auto registration = endpoint_.domain().register_for_peers(memory.data(), memory.size());
    frame.sections[s].region.address = registration.address;
    frame.sections[s].region.key = registration.key;
    exposed_[parcel.step].push_back(std::move(registration));
  }
  send(frame);
}

std::vector<wire::Message> StagerLink::poll(double seconds) {
  if (last_heard_ > 0 && posix::steady_time() - last_sent_ >= heartbeat_period_) {
    send(wire::Heartbeat{});
  }
  std::vector<wire::Message> messages;
  for (const std::string& packet : endpoint_.poll(std::min(seconds, heartbeat_period_))) {
    if (!channel_.expects(packet)) continue;
    last_heard_ = posix::steady_time();
    if (const auto bytes = channel_.open(packet)) messages.push_back(wire::decode_message(*bytes));
  }
  return messages;
}

}  // namespace jitstager::tap
