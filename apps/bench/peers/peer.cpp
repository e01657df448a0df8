#include "apps/bench/peers/peer.hpp"

#include <sys/socket.h>
#include <unistd.h>

#include <csignal>
#include <iterator>
#include <sstream>

#include "formats/posix/error.hpp"
#include "formats/posix/socket.hpp"

namespace jitstager::apps {

Peer::Peer(posix::Command command) : name_(command.arguments.at(0)) {
  std::signal(SIGPIPE, SIG_IGN);
  auto [ours, theirs] = posix::socket_pair(name_);
  command.descriptors = {{STDIN_FILENO, theirs.descriptor()}, {STDOUT_FILENO, theirs.descriptor()}};
  command.signal_when_orphaned = SIGKILL;
  child_ = std::make_unique<posix::Child>(command);
  socket_ = std::move(ours);
}

Peer::~Peer() {
  ::shutdown(socket_.descriptor(), SHUT_WR);
  child_->wait_for(2);
}

std::vector<double> Peer::answer() const {
  std::stringstream line;
  for (char c = 0; c != '\n'; line << c) {
    if (socket_.read_some(&c, 1) == 0) throw Error(name_ + " has ended");
  }
  return {std::istream_iterator<double>(line), std::istream_iterator<double>()};
}

}  // namespace jitstager::apps
