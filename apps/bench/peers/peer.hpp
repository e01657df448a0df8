// Another tool that is timed in a process of its own, which stays warm between its turns. It runs
// once for each line of its input, and answers with a line of numbers.
#pragma once

#include "formats/posix/process.hpp"

namespace jitstager::apps {

class Peer {
 public:
  explicit Peer(posix::Command command);
  ~Peer();

  void start_turn() const { socket_.write("\n"); }
  /// Throws Error if the peer has ended.
  std::vector<double> answer() const;
  std::vector<double> take_turn() const {
    start_turn();
    return answer();
  }

 private:
  std::string name_;
  posix::File socket_;
  std::unique_ptr<posix::Child> child_;
};

}  // namespace jitstager::apps
