#include "stager/control/command_server.hpp"

#include <sys/socket.h>
#include <unistd.h>

#include "formats/posix/clock.hpp"
#include "formats/posix/error.hpp"
#include "formats/posix/process.hpp"
#include "formats/posix/socket.hpp"
#include "smarttap/transport/call.hpp"
#include "smarttap/transport/channel.hpp"

namespace jitstager::stager {
namespace {

constexpr size_t max_connections = 512;
/// A client that reads nothing for this long is cut off, which frees the step that it was sent.
constexpr double send_timeout = 30;
constexpr double request_timeout = 2;

}  // namespace

CommandServer::CommandServer(const std::string& host, std::string key, Handler handler)
    : key_(std::move(key)),
      handler_(std::move(handler)),
      listener_(posix::listen_on(host)),
      acceptor_(posix::start_quiet_thread([this] { accept_loop(); })) {}

CommandServer::~CommandServer() {
  ::shutdown(listener_.descriptor(), SHUT_RDWR);
  acceptor_.join();
  const auto deadline = std::chrono::steady_clock::now() + std::chrono::seconds(1);
  for (const Connection& connection : connections_) {
    connection.served.wait_until(deadline);
    ::shutdown(connection.socket.descriptor(), SHUT_RDWR);
  }
}

uint16_t CommandServer::port() const { return posix::port_of(listener_); }

void CommandServer::accept_loop() {
  while (posix::File socket = posix::accept_from(listener_)) {
    connections_.remove_if([](const Connection& connection) {
      return connection.served.wait_for(std::chrono::seconds(0)) == std::future_status::ready;
    });
    if (connections_.size() >= max_connections) continue;
    Connection& connection = connections_.emplace_back(Connection{std::move(socket)});
    connection.served = std::async(std::launch::async, [this, &own = connection.socket] {
      try {
        serve(own);
      } catch (const Error&) {  // NOLINT(bugprone-empty-catch): the client has gone
      }
      ::shutdown(own.descriptor(), SHUT_RDWR);
    });
  }
}

void CommandServer::serve(const posix::File& socket) const {
  posix::limit_sends(socket, send_timeout);
  const uint64_t id = transport::random_id();
  posix::send_message(socket, {reinterpret_cast<const char*>(&id), sizeof id});
  transport::Channel channel(key_, id, transport::Channel::Side::answerer);
  std::optional<std::string> request;
  try {
    const auto packet = posix::receive_message(socket, transport::max_command_size,
                                               posix::steady_time() + request_timeout);
    if (packet) request = channel.open(*packet);
  } catch (const Error& error) {
    posix::send_message(socket, std::string("refused: ") + error.what());
  }
  if (!request) return;
  CommandReply reply = reply_to(*request, [&socket] { posix::send_message(socket, ""); });
  transport::LentValues lent{::getpid(), id, reinterpret_cast<uint64_t>(&id)};
  uint64_t bytes = 0;
  for (const wire::Table& table : reply.values) {
    bytes += table.size_in_bytes();
    for (size_t c = 0; c < table.schema.size() && table.rows > 0; ++c)
      lent.ranges.emplace_back(reinterpret_cast<uint64_t>(table.columns[c]), table.bytes(c).size());
  }
  const bool lends = bytes >= transport::LentValues::least_bytes;
  if (lends) reply.json["lent"] = lent;
  if (const auto& memory = reply.memory; lends && memory && memory->file) {
    reply.json["lent_file"] =
        transport::LentFile{memory->file->path(), memory->file->name(), memory->file_offset,
                            reinterpret_cast<uint64_t>(memory->mapping.data())};
  }
  posix::send_message(socket, channel.seal(to_binary(reply.json), SIZE_MAX).front());
  if (lends) {
    // It allows for copying at 100 MB/s.
    const double deadline = posix::steady_time() + send_timeout + 1e-8 * static_cast<double>(bytes);
    const std::optional<std::string> word = posix::receive_message(socket, 16, deadline);
    if (word == transport::LentValues::have_them) posix::send_message(socket, *word);
    if (word != transport::LentValues::send_them) return;
  }
  for (const wire::Table& table : reply.values) {
    for (size_t c = 0; c < table.schema.size(); ++c) posix::send_exactly(socket, table.bytes(c));
  }
}

CommandReply CommandServer::reply_to(const std::string& request,
                                     const KeepAlive& keep_alive) const {
  const auto refusal = [](int status, const char* message) {
    return CommandReply{{{"status", status}, {"message", message}}};
  };
  try {
    CommandReply answer = handler_(request, keep_alive);
    answer.json = {{"status", 0}, {"answer", std::move(answer.json)}};
    return answer;
  } catch (const UsageError& error) {
    return refusal(2, error.what());
  } catch (const std::future_error&) {
    return refusal(1, "the run ended before it could answer");
  } catch (const std::exception& error) {
    return refusal(1, error.what());
  }
}

}  // namespace jitstager::stager
