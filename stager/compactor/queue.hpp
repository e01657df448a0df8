// The writes to arrays that one stager has gathered, and the reads that are served from them.
#pragma once

#include <condition_variable>
#include <shared_mutex>

#include "formats/grid/array_writes.hpp"
#include "formats/grid/queued_read.hpp"
#include "stager/control/command_server.hpp"

namespace jitstager::stager {

/// The writes of steps that are not stored yet. Thread-safe: the stager adds and removes steps,
/// while the command socket's connection threads answer reads.
class WriteQueue {
 public:
  /// Makes a step readable. Call it once all this stager's taps of the stream have ended the step.
  void offer(const std::string& stream, uint64_t step, uint32_t ranks,
             std::shared_ptr<const grid::ArrayWrites> writes);
  /// Drops the steps before `end`, which are stored by now or never will be. Returns once no read
  /// uses their cells, which may lie in taps' buffers.
  void settle(const std::string& stream, uint64_t end);
  /// Drops the remaining steps of a stream that has ended, without marking them as settled.
  void withdraw(const std::string& stream);

  /// Serves a read from the queued writes ("stealing"). Waits briefly for a step that has not been
  /// offered yet.
  CommandReply answer(const grid::ReadRequest& request);
  /// Returns the bytes that answer() has served since the last call.
  uint64_t take_stolen(const std::string& stream);

 private:
  struct Stream {
    std::map<uint64_t, std::shared_ptr<const grid::ArrayWrites>> steps;
    uint32_t ranks = 0;
    uint64_t settled = 0;
    std::atomic<uint64_t> stolen = 0;
  };

  std::shared_mutex mutex_;
  std::condition_variable_any changed_;
  std::map<std::string, Stream> streams_;
};

}  // namespace jitstager::stager
