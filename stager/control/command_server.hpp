// A stager's command socket. Connections are served on threads of their own, so that a slow or
// hostile client cannot hold up the run.
#pragma once

#include <functional>
#include <future>
#include <list>
#include <thread>

#include "formats/posix/file.hpp"
#include "formats/wire/data/json.hpp"
#include "formats/wire/data/table.hpp"
#include "smarttap/transport/memory_file.hpp"

namespace jitstager::stager {

struct CommandReply {
  Json json;
  std::vector<wire::Table> values;  ///< Their columns' bytes follow the JSON.
  /// Set if the values are the columns of one table, and lie in this memory.
  std::shared_ptr<const transport::BufferMemory> memory;
};

using KeepAlive = std::function<void()>;

class CommandServer {
 public:
  /// It is called on the connection's thread with each authentic command, for wire::from_message.
  /// What it throws is thrown again at the client. A handler that takes long calls `keep_alive` now
  /// and then, which throws Error if the client has gone.
  using Handler =
      std::function<CommandReply(std::string_view command, const KeepAlive& keep_alive)>;

  CommandServer(const std::string& host, std::string key, Handler handler);
  /// Waits for the handlers, so let them return first. Clients that do not read are cut off.
  ~CommandServer();

  uint16_t port() const;

 private:
  struct Connection {
    posix::File socket;
    std::future<void> served;
  };

  void accept_loop();
  void serve(const posix::File& socket) const;
  CommandReply reply_to(const std::string& request, const KeepAlive& keep_alive) const;

  std::string key_;
  Handler handler_;
  posix::File listener_;
  std::list<Connection> connections_;
  std::thread acceptor_;
};

}  // namespace jitstager::stager
