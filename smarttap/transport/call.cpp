#include "smarttap/transport/call.hpp"

#include <sys/uio.h>

#include <cstring>

#include "formats/posix/clock.hpp"
#include "formats/posix/parallel.hpp"
#include "formats/posix/socket.hpp"
#include "smarttap/transport/channel.hpp"

namespace jitstager::transport {
namespace {

constexpr double greeting_timeout = 3;
constexpr double silence_timeout = 30;
constexpr size_t max_answer_size = 1 << 30;

template <class Talk>
void over_the_socket(const Talk& talk) {
  try {
    talk();
  } catch (const UsageError&) {
    throw;
  } catch (const Error& error) {
    throw Unreachable(error.what());
  }
}

bool read_from_process(int process, uint64_t address, void* into, size_t size) {
  const iovec ours{into, size};
  const iovec theirs{reinterpret_cast<void*>(address), size};  // NOLINT(performance-no-int-to-ptr)
  return std::cmp_equal(::process_vm_readv(process, &ours, 1, &theirs, 1, 0), size);
}

}  // namespace

JITSTAGER_DEFINE_JSON(LentValues, process, mark, mark_address, ranges)
JITSTAGER_DEFINE_JSON(Address, host, port)

JITSTAGER_DEFINE_JSON(Attach::Reply, stagers, streams, stores, clock)

Exchange::Exchange(const Address& address, const std::string& key, const std::string& request,
                   double timeout) {
  std::optional<Channel> channel;
  std::optional<std::string> packet;
  over_the_socket([&] {
    socket_ = posix::connect_to(address.host, address.port, greeting_timeout);
    uint64_t id = 0;
    const auto greeting =
        posix::receive_message(socket_, sizeof id, posix::steady_time() + greeting_timeout);
    if (!greeting || greeting->size() != sizeof id) throw Error("what answers there is no stager");
    std::memcpy(&id, greeting->data(), sizeof id);
    channel.emplace(key, id, Channel::Side::caller);
    const std::vector<std::string> packets = channel->seal(request, max_command_size);
    if (packets.size() > 1) throw UsageError("the command is longer than the limit of 1 MiB");
    posix::send_message(socket_, packets.front());
    // Empty messages say that the stagers are still working on it.
    do {
      packet = posix::receive_message(socket_, max_answer_size, posix::steady_time() + timeout);
    } while (packet && packet->empty());
    if (!packet) throw Error("it ended before it answered");
  });
  if (!channel->expects(*packet))
    throw Error("the run refused the command: the key in its contact file is wrong");
  Json reply = from_binary(channel->open(*packet).value());
  if (reply.at("status") == 2) throw UsageError(reply.at("message").get<std::string>());
  if (reply.at("status") != 0) throw Error(reply.at("message").get<std::string>());
  answer_ = std::move(reply.at("answer"));
  if (!reply.contains("lent")) return;
  LentValues lent = reply["lent"];
  // This fails on another host, and where the system does not let one process read another.
  if (uint64_t mark = 0;
      read_from_process(lent.process, lent.mark_address, &mark, sizeof mark) && mark == lent.mark) {
    std::ranges::reverse(lent.ranges);
    lent_ = std::move(lent);
  } else {
    over_the_socket([this] { posix::send_message(socket_, LentValues::send_them); });
  }
}

void Exchange::copy_lent(char* into, size_t size) const {
  constexpr uint64_t largest_read = 1 << 30;
  auto& ranges = lent_->ranges;
  while (size > 0) {
    if (ranges.empty()) throw Error("a message was cut short");
    auto& [address, left] = ranges.back();
    const uint64_t count = std::min<uint64_t>({size, left, largest_read});
    posix::copy_in_shares(count, [&, from = address](size_t offset, size_t share) {
      if (!read_from_process(lent_->process, from + offset, into + offset, share))
        throw_errno("cannot read the stager's memory");
    });
    into += count;
    size -= count;
    address += count;
    left -= count;
    if (left == 0) ranges.pop_back();
    if (!ranges.empty()) continue;
    posix::send_message(socket_, LentValues::have_them);
    if (posix::receive_message(socket_, 16, posix::steady_time() + silence_timeout) !=
        LentValues::have_them)
      throw Error("the stager let go of the values while they were being read");
  }
}

void Exchange::receive(char* into, size_t size) const {
  over_the_socket([&] {
    if (lent_) return copy_lent(into, size);
    posix::receive_exactly(socket_, into, size, silence_timeout);
  });
}

}  // namespace jitstager::transport
