// A stager's command socket. Connections are served on threads of their own, so that a slow or
// hostile client cannot hold up the run.
#pragma once

#include <functional>
#include <future>
#include <list>
#include <thread>

#include "formats/posix/file.hpp"
#include "formats/wire/json.hpp"
#include "formats/wire/table.hpp"

namespace jitstager::stager {

struct Answer {
  Json json;
  std::vector<wire::Table> values;  ///< Their columns' bytes follow the JSON.
};

class CommandServer {
 public:
  /// Gets each authentic command, on the connection's thread. What it throws becomes the client's.
  using Handler = std::function<Answer(const std::string& name, const Json& arguments)>;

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
  Answer reply_to(const std::string& request) const;

  std::string key_;
  Handler handler_;
  posix::File listener_;
  std::list<Connection> connections_;
  std::thread acceptor_;
};

}  // namespace jitstager::stager
