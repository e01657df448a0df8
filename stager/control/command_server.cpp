#include "stager/control/command_server.hpp"

#include <sys/socket.h>

#include "formats/posix/clock.hpp"
#include "formats/posix/error.hpp"
#include "formats/posix/process.hpp"
#include "formats/posix/socket.hpp"
#include "smarttap/transport/channel.hpp"
#include "stager/control/commands.hpp"

namespace jitstager::stager {
namespace {

constexpr size_t max_connections = 64;
constexpr double request_timeout = 2;

}  // namespace

CommandServer::CommandServer(const std::string& host, std::string key,
                             std::function<void(std::shared_ptr<Command>)> deliver)
    : key_(std::move(key)),
      deliver_(std::move(deliver)),
      listener_(posix::listen_on(host)),
      acceptor_(posix::start_quiet_thread([this] { accept_loop(); })) {}

CommandServer::~CommandServer() {
  ::shutdown(listener_.descriptor(), SHUT_RDWR);
  acceptor_.join();
}

uint16_t CommandServer::port() const { return posix::port_of(listener_); }

void CommandServer::accept_loop() {
  while (posix::File socket = posix::accept_from(listener_)) {
    connections_.remove_if([](const std::future<void>& connection) {
      return connection.wait_for(std::chrono::seconds(0)) == std::future_status::ready;
    });
    if (connections_.size() >= max_connections) continue;
    // An exception, as from a client that has gone, ends only its own connection.
    connections_.push_back(std::async(
        std::launch::async,
        [this, socket = std::move(socket)]() mutable { serve(posix::File(std::move(socket))); }));
  }
}

void CommandServer::serve(const posix::File& socket) const {
  const uint64_t id = transport::random_id();
  posix::send_message(socket, {reinterpret_cast<const char*>(&id), sizeof id});
  transport::Channel channel(key_, id, transport::Channel::Side::answerer);
  std::optional<std::string> request;
  try {
    const auto packet =
        posix::receive_message(socket, max_command_size, posix::steady_time() + request_timeout);
    if (packet) request = channel.open(*packet);
  } catch (const Error& error) {
    posix::send_message(socket, std::string("refused: ") + error.what());
  }
  if (request)
    posix::send_message(socket, channel.seal(to_binary(reply_to(*request)), SIZE_MAX).front());
}

Json CommandServer::reply_to(const std::string& request) const {
  try {
    const Json parsed = from_binary(request);
    auto command = std::make_shared<Command>(Command{parsed.at("command"), parsed.at("arguments")});
    std::future<Json> answer = command->answer.get_future();
    deliver_(std::move(command));
    return {{"status", 0}, {"answer", answer.get()}};
  } catch (const UsageError& error) {
    return {{"status", 2}, {"message", error.what()}};
  } catch (const std::future_error&) {
    return {{"status", 1}, {"message", "the run ended before it could answer"}};
  } catch (const std::exception& error) {
    return {{"status", 1}, {"message", error.what()}};
  }
}

}  // namespace jitstager::stager
