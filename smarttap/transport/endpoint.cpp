#include "smarttap/transport/endpoint.hpp"

#include <rdma/fi_errno.h>
#include <rdma/fi_rma.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cmath>

#include "formats/posix/clock.hpp"
#include "smarttap/transport/fabric_library.hpp"

namespace jitstager::transport {
namespace {

constexpr size_t receive_buffers = 32;
/// Reads go in slices, so that packets to other peers get a turn in between.
constexpr size_t slice_size = 4 << 20;
/// After a whole slice has landed, the next is awaited this long without sleeping. Waking a reader
/// for every packet costs a quarter of the rate over loopback, and a slow link is seldom polled.
constexpr double eager_spell = 0.003;
/// A queue that cannot block is polled at least this often, in microseconds.
constexpr useconds_t longest_pause = 1000;
/// An idle provider that refuses a peer for this long is failing to connect to it again.
constexpr double reconnect_patience = 1;
/// What providers return from a read of the completion queue that timed out or was woken.
constexpr std::array empty_reads = {FI_EAGAIN, FI_ETIMEDOUT, FI_EINTR, FI_ECANCELED};

}  // namespace

struct Endpoint::Pull {
  size_t slices_left = 0;
  std::function<void()> done;
};

struct Endpoint::Operation {
  enum class Kind { send, receive, read };

  fi_context2 context{};
  Kind kind = Kind::send;
  Peer peer = 0;
  std::string packet;
  RemoteRange slice;
  std::shared_ptr<Pull> pull;
  Registration memory;
};

Endpoint::Endpoint(const std::string& provider, const std::string& host) : domain_(provider, host) {
  for (size_t i = 0; i < receive_buffers; ++i) {
    auto receive = std::make_unique<Operation>();
    receive->kind = Operation::Kind::receive;
    receive->packet.resize(max_packet_size);
    receive->memory = domain_.register_locally(receive->packet.data(), max_packet_size);
    idle_receives_.push_back(std::move(receive));
  }
  post_queued();
}

Endpoint::~Endpoint() { domain_.close_endpoint(); }

Endpoint::Peer Endpoint::add_peer(const std::string& address) {
  fi_addr_t inserted = FI_ADDR_NOTAVAIL;
  const int count = fi_av_insert(domain_.peers(), address.data(), 1, &inserted, 0, nullptr);
  check_fabric(count == 1 ? 0 : -FI_EADDRNOTAVAIL, "fi_av_insert");
  peers_[++last_peer_].address = inserted;
  return last_peer_;
}

void Endpoint::remove_peer(Peer peer) {
  peers_.erase(peer);
  queued_.erase(peer);
}

bool Endpoint::has_failed(Peer peer) const { return peers_.at(peer).failed; }

bool Endpoint::has_only_receives() const {
  return posted_.size() + idle_receives_.size() == receive_buffers;
}

bool Endpoint::is_idle() const {
  return has_only_receives() &&
         std::ranges::all_of(peers_, [](const auto& peer) { return peer.second.queue.empty(); });
}

void Endpoint::send(Peer peer, std::string packet) {
  auto operation = std::make_unique<Operation>();
  operation->peer = peer;
  operation->packet = std::move(packet);
  operation->memory = domain_.register_locally(operation->packet.data(), operation->packet.size());
  peers_.at(peer).queue.push_back(std::move(operation));
  queued_.insert(peer);
}

void Endpoint::read(Peer peer, const std::vector<RemoteRange>& ranges, std::function<void()> done) {
  const auto pull = std::make_shared<Pull>(Pull{0, std::move(done)});
  for (const RemoteRange& range : ranges) {
    for (size_t at = 0; at < range.size; at += slice_size) {
      auto operation = std::make_unique<Operation>();
      operation->kind = Operation::Kind::read;
      operation->peer = peer;
      operation->slice = {range.address + at, range.key, range.into + at,
                          std::min(slice_size, range.size - at)};
      operation->pull = pull;
      operation->memory = domain_.register_locally(operation->slice.into, operation->slice.size);
      peers_.at(peer).queue.push_back(std::move(operation));
      queued_.insert(peer);
      ++pull->slices_left;
    }
  }
  if (pull->slices_left == 0) pull->done();
}

ssize_t Endpoint::post(std::unique_ptr<Operation>& operation, fi_addr_t address) {
  fid_ep* endpoint = domain_.endpoint();
  void* context = &operation->context;
  void* descriptor = operation->memory.descriptor();
  std::string& packet = operation->packet;
  const RemoteRange& slice = operation->slice;
  ssize_t result = 0;
  switch (operation->kind) {
    case Operation::Kind::send:
      result = fi_send(endpoint, packet.data(), packet.size(), descriptor, address, context);
      break;
    case Operation::Kind::receive:
      result = fi_recv(endpoint, packet.data(), packet.size(), descriptor, address, context);
      break;
    case Operation::Kind::read:
      result = fi_read(endpoint, slice.into, slice.size, descriptor, address, slice.address,
                       slice.key, context);
      break;
  }
  if (result == 0) posted_[context] = std::move(operation);
  return result;
}

double Endpoint::post_queued() {
  for (; !idle_receives_.empty(); idle_receives_.pop_back()) {
    const ssize_t result = post(idle_receives_.back(), FI_ADDR_UNSPEC);
    if (result == -FI_EAGAIN) break;
    check_fabric(result, "fi_recv");
  }
  double retry = INFINITY;
  for (auto id = queued_.begin(); id != queued_.end();) {
    PeerState& peer = peers_.at(*id);
    while (!peer.queue.empty() && !peer.failed) {
      const ssize_t result = post(peer.queue.front(), peer.address);
      if (result == -FI_EAGAIN) {
        // "Try again" means connecting or busy. For a dead peer it never ends, so we back off.
        const double now = posix::steady_time();
        if (peer.refused_since == 0) peer.refused_since = now;
        peer.failed = peer.was_connected && has_only_receives() &&
                      now - peer.refused_since > reconnect_patience;
        retry = std::min(retry, std::clamp((now - peer.refused_since) / 10, 0.001, 0.2));
        break;
      }
      peer.refused_since = 0;
      peer.was_connected = true;
      peer.failed = result != 0;
      if (peer.failed) note_error(static_cast<int>(-result));
      peer.queue.pop_front();
    }
    if (peer.failed) peer.queue.clear();
    id = peer.queue.empty() ? queued_.erase(id) : std::next(id);
  }
  return retry;
}

void Endpoint::complete(void* context, bool succeeded, size_t size,
                        std::vector<std::string>& packets) {
  auto entry = posted_.extract(context);
  if (entry.empty()) return;
  Operation& operation = *entry.mapped();
  if (operation.kind == Operation::Kind::receive) {
    if (succeeded) packets.push_back(operation.packet.substr(0, size));
    idle_receives_.push_back(std::move(entry.mapped()));
    return;
  }
  const auto peer = peers_.find(operation.peer);
  if (peer == peers_.end()) return;
  if (succeeded) bytes_read_ += operation.slice.size;
  if (!succeeded) {
    peer->second.failed = true;
  } else if (operation.pull && --operation.pull->slices_left == 0) {
    eager_until_ = 0;
    operation.pull->done();
  } else if (operation.slice.size == slice_size) {
    eager_until_ = posix::steady_time() + eager_spell;
  }
}

void Endpoint::note_error(int code) {
  last_error_ = std::string("; libfabric's last error was: ") + fabric_library().strerror(code);
}

ssize_t Endpoint::read_completions(std::span<fi_cq_msg_entry> entries, double seconds) {
  fid_cq* queue = domain_.completions();
  const double start = posix::steady_time();
  if (seconds <= 0 || start < eager_until_)
    return fi_cq_read(queue, entries.data(), entries.size());
  if (can_block_)
    return fi_cq_sread(queue, entries.data(), entries.size(), nullptr,
                       static_cast<int>(std::ceil(seconds * 1000)));
  for (useconds_t pause = 20;; pause = std::min(2 * pause, longest_pause)) {
    const ssize_t count = fi_cq_read(queue, entries.data(), entries.size());
    if (count != -FI_EAGAIN || is_woken_.exchange(false) || posix::steady_time() >= start + seconds)
      return count;
    ::usleep(pause);
  }
}

std::vector<std::string> Endpoint::poll(double seconds) {
  std::array<fi_cq_msg_entry, 64> entries{};
  const ssize_t count = read_completions(entries, std::min(seconds, post_queued()));
  std::vector<std::string> packets;
  for (ssize_t i = 0; i < count; ++i)
    complete(entries[i].op_context, true, entries[i].len, packets);
  if (count == -FI_EAVAIL) {
    fi_cq_err_entry error{};
    const ssize_t found = fi_cq_readerr(domain_.completions(), &error, 0);
    if (found <= 0) check_fabric(found == -FI_EAGAIN ? 0 : found, "fi_cq_readerr");
    // Operations are cancelled whenever a peer closes its endpoint.
    if (found > 0 && error.err != FI_ECANCELED) note_error(error.err);
    if (found > 0) complete(error.op_context, false, 0, packets);
  } else if (std::ranges::count(empty_reads, -count) == 0) {
    check_fabric(count, "fi_cq_read");
  }
  return packets;
}

void Endpoint::wake() {
  is_woken_ = true;
  if (can_block_) fi_cq_signal(domain_.completions());
}

}  // namespace jitstager::transport
