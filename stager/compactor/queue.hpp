// The writes to arrays that one stager has gathered, and the reads that are served from them.
#pragma once

#include <condition_variable>
#include <shared_mutex>

#include "formats/grid/cells.hpp"
#include "formats/grid/queued_read.hpp"
#include "stager/control/command_server.hpp"

namespace jitstager::stager {

/// Of consecutive ranks in one step.
struct QueuedWrites {
  struct OfArray {
    grid::Array array;
    std::vector<grid::Cells> cells;  ///< By rank and then in order of writing, so the last holds.
  };

  std::map<std::string, OfArray> arrays;
  std::vector<std::shared_ptr<const void>> owners;

  void append(QueuedWrites later);
};

std::vector<grid::Slab> slabs_of(const std::vector<grid::Cells>& cells);

/// Thread-safe.
class WriteQueue {
 public:
  /// Once all this stager's taps of the stream have ended the step.
  void offer(const std::string& stream, uint64_t step, uint32_t ranks,
             std::shared_ptr<const QueuedWrites> writes);
  /// The steps before `end` have their files, or never will. It returns once no read uses their
  /// cells, which may lie in taps' buffers.
  void settle(const std::string& stream, uint64_t end);
  /// For a stream that has ended, whose other steps are not settled.
  void withdraw(const std::string& stream);

  /// Write stealing. It waits a little for a step that is pending.
  CommandReply answer(const grid::ReadRequest& request);
  /// The bytes that have been stolen since it was last asked.
  uint64_t take_stolen(const std::string& stream);

 private:
  struct Stream {
    std::map<uint64_t, std::shared_ptr<const QueuedWrites>> steps;
    uint32_t ranks = 0;
    uint64_t settled = 0;
    std::atomic<uint64_t> stolen = 0;
  };

  std::shared_mutex mutex_;
  std::condition_variable_any changed_;
  std::map<std::string, Stream> streams_;
};

}  // namespace jitstager::stager
