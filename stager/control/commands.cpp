// The client's side of the command socket. The server opens with a random number, which becomes the
// id of an authenticated channel, so that a recorded command is of no use on a later connection.
#include "stager/control/commands.hpp"

#include <cstring>

#include "formats/posix/clock.hpp"
#include "formats/posix/error.hpp"
#include "formats/posix/socket.hpp"
#include "formats/wire/run_directory.hpp"
#include "smarttap/transport/channel.hpp"

namespace jitstager::stager {
namespace {

constexpr double greeting_timeout = 3;
/// Enough for several changes ahead of ours, each with the longest compilation.
constexpr double answer_timeout = 300;

}  // namespace

JITSTAGER_DEFINE_JSON(Change, stream, op, to_version, parameters, fields, ranks, at_step, tags)
JITSTAGER_DEFINE_JSON(Adjustment, stream, placement, max_overhead, layers, max_delay)
JITSTAGER_DEFINE_JSON(Agreed, stream, version, first_step)
JITSTAGER_DEFINE_JSON(ChangeResult, changes, warnings, compile_seconds)

Json send_command(const std::string& out, const std::string& name, const Json& arguments) {
  if (!std::filesystem::is_directory(out)) throw UsageError("there is no run at " + out);
  const std::optional<wire::Contact> contact = wire::RunDirectory(out).read_contact();
  if (!contact) throw Error("no run is live at " + out);
  if (contact->addresses.empty()) {
    throw UsageError("the run at " + out + " has no stagers to ask: its transport is file or null");
  }
  posix::File socket;
  uint64_t id = 0;
  try {
    socket = posix::connect_to(contact->host, contact->port, greeting_timeout);
    const auto greeting =
        posix::receive_message(socket, sizeof id, posix::steady_time() + greeting_timeout);
    if (!greeting || greeting->size() != sizeof id) throw Error("what answers there is no stager");
    std::memcpy(&id, greeting->data(), sizeof id);
  } catch (const Error& error) {
    throw Error("no run answers at " + out + " (" + error.what() + "). Its contact file is stale " +
                "if the run was killed; if the run is on another host, launch it with --interface");
  }

  transport::Channel channel(contact->key, id, transport::Channel::Side::caller);
  const std::string request = to_binary({{"command", name}, {"arguments", arguments}});
  const std::vector<std::string> packets = channel.seal(request, max_command_size);
  if (packets.size() > 1) throw UsageError("the command is longer than the limit of 1 MiB");
  posix::send_message(socket, packets.front());
  const auto packet =
      posix::receive_message(socket, 64 * max_command_size, posix::steady_time() + answer_timeout);
  if (!packet) throw Error("the run at " + out + " ended before it answered");
  if (!channel.expects(*packet)) {
    throw Error("the run at " + out + " refused the command: the key in its contact file is wrong");
  }
  const Json reply = from_binary(channel.open(*packet).value());
  if (reply.at("status") == 2) throw UsageError(reply.at("message").get<std::string>());
  if (reply.at("status") != 0) throw Error(reply.at("message").get<std::string>());
  return reply.at("answer");
}

}  // namespace jitstager::stager
