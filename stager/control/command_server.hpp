// The command socket of stager 0. Connections are served on threads of their own, so that a slow
// or hostile client cannot hold up the run.
#pragma once

#include <functional>
#include <future>
#include <list>
#include <memory>
#include <thread>

#include "formats/posix/file.hpp"
#include "formats/wire/json.hpp"

namespace jitstager::stager {

struct Command {
  std::string name;
  Json arguments;
  /// An exception set here becomes the client's.
  std::promise<Json> answer;
};

class CommandServer {
 public:
  /// `deliver` gets each authentic command, on the connection's thread.
  CommandServer(const std::string& host, std::string key,
                std::function<void(std::shared_ptr<Command>)> deliver);
  /// Waits for open connections, so answer or destroy their commands first.
  ~CommandServer();

  uint16_t port() const;

 private:
  void accept_loop();
  void serve(const posix::File& socket) const;
  Json reply_to(const std::string& request) const;

  std::string key_;
  std::function<void(std::shared_ptr<Command>)> deliver_;
  posix::File listener_;
  std::list<std::future<void>> connections_;
  std::thread acceptor_;
};

}  // namespace jitstager::stager
