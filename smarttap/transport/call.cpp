#include "smarttap/transport/call.hpp"

#include <sys/uio.h>

#include <cstring>
#include <ranges>

#include "formats/posix/clock.hpp"
#include "formats/posix/file_lock.hpp"
#include "formats/posix/parallel.hpp"
#include "formats/posix/socket.hpp"
#include "smarttap/transport/channel.hpp"
#include "smarttap/transport/memory_file.hpp"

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
JITSTAGER_DEFINE_JSON(LentFile, path, name, offset, address)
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
  if (reply.contains("lent_file")) lent_file_ = reply["lent_file"];
  if (!reply.contains("lent")) return;
  lent_ = reply["lent"];
  std::ranges::reverse(lent_->ranges);
}

std::optional<wire::Table> Exchange::map_lent(const wire::Schema& schema, uint64_t rows) const {
  auto file = lent_file_ ? MemoryFile::open(lent_file_->path, lent_file_->name) : std::nullopt;
  if (!file ||
      try_lock(*file, posix::LockKind::shared, lent_file_->offset) != posix::LockResult::taken)
    return std::nullopt;
  const auto [last_address, last_size] = lent_->ranges.front();
  posix::Mapping view = posix::Mapping::private_view(
      *file, lent_file_->offset, last_address + last_size - lent_file_->address);
  wire::Table table{schema, rows};
  for (const auto& [address, size] : lent_->ranges | std::views::reverse) {
    table.columns.push_back(view.data() + (address - lent_file_->address));
    posix::map_for_reading(table.columns.back(), size);
  }
  table.owner = std::make_shared<MappedBuffer>(MappedBuffer{std::move(*file), std::move(view)});
  over_the_socket([this] { return_lent(); });
  return table;
}

void Exchange::return_lent() const {
  posix::send_message(socket_, LentValues::have_them);
  if (posix::receive_message(socket_, 16, posix::steady_time() + silence_timeout) !=
      LentValues::have_them)
    throw Error("the stager let go of the values while they were being read");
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
    if (ranges.empty()) return_lent();
  }
}

void Exchange::receive(char* into, size_t size) const {
  over_the_socket([&] {
    // Reading fails on another host, and where the system does not let one process read another.
    if (uint64_t mark = 0;
        lent_ && !std::exchange(has_checked_mark_, true) &&
        !(read_from_process(lent_->process, lent_->mark_address, &mark, sizeof mark) &&
          mark == lent_->mark)) {
      lent_.reset();
      posix::send_message(socket_, LentValues::send_them);
    }
    if (lent_) return copy_lent(into, size);
    posix::receive_exactly(socket_, into, size, silence_timeout);
  });
}

wire::Table Exchange::receive_table(const wire::Schema& schema, uint64_t rows,
                                    wire::TablePool& pool) const {
  if (std::optional<wire::Table> mapped = map_lent(schema, rows)) return std::move(*mapped);
  wire::Table table = pool.take(schema, rows);
  for (size_t c = 0; c < schema.size(); ++c) receive(table.columns[c], table.bytes(c).size());
  return table;
}

}  // namespace jitstager::transport
