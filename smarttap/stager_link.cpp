#include "smarttap/stager_link.hpp"

#include <utility>

#include "formats/posix/clock.hpp"
#include "formats/posix/socket.hpp"

namespace jitstager::tap {
namespace {

/// Clocks are compared a few times in a row, and the reading with the quickest round trip is used.
constexpr int readings = 3;
constexpr double reading_period = 60;

/// A smaller section is packed, so that the stager can read all its columns at once.
constexpr uint64_t most_packed_bytes = 128 * 1024;

/// Copies the columns into memory of their own, and makes the section describe that.
wire::Table pack_columns(const wire::Table& table, wire::Section& section) {
  wire::Table packed = wire::copy_of(table.schema, {table});
  for (size_t c = 0; c < packed.schema.size(); ++c)
    section.offsets[c] = packed.columns[c] - packed.columns[0];
  section.region.size = section.offsets.back() + packed.bytes(packed.schema.size() - 1).size();
  return packed;
}

/// The simulation's MPI may have loaded another release of libfabric than the stagers', in which
/// the same TCP provider has the other of its two names.
std::string provider_to_ask_for(const std::string& stagers) {
  return stagers == "tcp" ? "net" : stagers;
}

}  // namespace

StagerLink::StagerLink(const wire::Contact& contact, wire::Hello hello)
    : key_(contact.key),
      heartbeat_period_(contact.settings.heartbeat_period()),
      endpoint_(provider_to_ask_for(contact.provider), posix::address_towards(contact.host)),
      channel_(contact.key, transport::random_id(), transport::Channel::Side::caller),
      last_heard_(posix::steady_time()) {
  const uint32_t stager = wire::stager_of(hello.rank, hello.ranks, contact.addresses.size());
  name_ = "stager " + std::to_string(stager);
  peer_ = endpoint_.add_peer(contact.addresses.at(stager));
  hello.address = endpoint_.domain().address();
  send(hello);
  read_clock();
}

void StagerLink::send(const wire::Message& message) {
  for (std::string& packet : channel_.seal(encode(message), transport::max_packet_size)) {
    endpoint_.send(peer_, std::move(packet));
  }
  last_sent_ = posix::steady_time();
}

void StagerLink::offer(wire::Block block, bool mapped) {
  wire::Frame& frame = block.frame;
  if (!kernels_sent_.insert(frame.kernel).second) frame.kernel_source.clear();
  for (size_t s = 0; s < frame.sections.size() && !mapped; ++s) {
    wire::Section& section = frame.sections[s];
    if (section.rows == 0 || section.schema.empty() ||
        section.kind == wire::Section::Kind::subjects)
      continue;
    Exposed& exposed = exposed_[frame.step].emplace_back();
    const char* first = block.tables[s].columns[0] - section.offsets[0];
    const bool is_sparse = block.tables[s].size_in_bytes() < section.region.size / 2;
    if (block.tables[s].size_in_bytes() <= most_packed_bytes ||
        (endpoint_.domain().rules().pins_memory && (is_sparse || !frame.spill_path.empty()))) {
      exposed.packed = pack_columns(block.tables[s], section);
      first = exposed.packed.columns[0];
    }
    exposed.registration = endpoint_.domain().register_for_peers(first, section.region.size);
    section.region.address = exposed.registration.address;
    section.region.key = exposed.registration.key;
  }
  send(frame);
}

void StagerLink::tell_phases(wire::Phases phases) {
  if (std::exchange(phases_told_, phases.began) == phases.began) return;
  phases.began += clock_offset_.value_or(0);
  send(phases);
}

void StagerLink::tell_waiting(bool waiting) {
  if (std::exchange(waiting_told_, waiting) != waiting) send(wire::Waiting{waiting});
}

void StagerLink::close() {
  if (!std::exchange(closed_, true)) send(wire::Close{});
}

void StagerLink::read_clock() {
  if (readings_left_ == 0) {
    readings_left_ = readings;
    quickest_reading_ = HUGE_VAL;
  }
  next_reading_ = HUGE_VAL;
  send(wire::ClockReading{posix::wall_time()});
}

void StagerLink::learn(const wire::ClockReading& reading) {
  const double now = posix::wall_time();
  if (now - reading.tap < quickest_reading_) {
    quickest_reading_ = now - reading.tap;
    clock_offset_ = posix::clock_offset(reading.tap, reading.run, now);
  }
  next_reading_ = posix::steady_time() + reading_period;
  if (--readings_left_ > 0) read_clock();
}

std::vector<wire::Message> StagerLink::poll(double seconds) {
  if (posix::steady_time() >= next_reading_) read_clock();
  if (clock_offset_ && posix::steady_time() - last_sent_ >= heartbeat_period_)
    send(wire::Heartbeat{});
  std::vector<wire::Message> messages;
  for (const std::string& packet : endpoint_.poll(std::min(seconds, heartbeat_period_))) {
    if (!channel_.is_new(packet)) continue;
    last_heard_ = posix::steady_time();
    for (const std::string& bytes : channel_.receive(packet)) {
      messages.push_back(wire::decode_message(bytes));
      if (const auto* reading = std::get_if<wire::ClockReading>(&messages.back())) learn(*reading);
    }
  }
  return messages;
}

}  // namespace jitstager::tap
