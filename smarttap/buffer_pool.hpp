// A tap's buffers, reused from step to step within a byte budget.
#pragma once

#include <condition_variable>
#include <functional>
#include <memory>
#include <mutex>
#include <optional>
#include <vector>

#include "smarttap/buffer.hpp"

namespace jitstager::tap {

/// Thread-safe. A buffer is filled by the simulation's thread, is then in flight until its step is
/// stored, and is then free.
class BufferPool {
 public:
  /// This limit applies however small the blocks are. It bounds how long storing the backlog takes
  /// at a close or Ctrl-C.
  static constexpr size_t max_in_flight = 128;

  explicit BufferPool(uint64_t budget);

  void set_budget(uint64_t budget);
  /// Returns null if the buffers lie in private memory.
  std::shared_ptr<transport::MemoryFile> memory_file() const;

  /// Has maintain() touch the pages for a first block of about this size. It does nothing once a
  /// buffer has been taken, or if they would exceed the budget.
  void reserve(uint64_t bytes);

  /// Returns a buffer for at least `rows` rows, or null if that could exceed the budget and there
  /// are blocks in flight to wait for. With none in flight a block of any size is admitted.
  std::unique_ptr<Buffer> try_acquire(const wire::Schema& schema, uint64_t rows) {
    return take(schema, rows, true);
  }
  /// For a held block, whose cooking is what frees memory, so it must not wait for the budget.
  std::unique_ptr<Buffer> acquire(const wire::Schema& schema, uint64_t rows) {
    return take(schema, rows, false);
  }
  /// Returns once a buffer that was in flight has been released since try_acquire last failed, or
  /// after `seconds`.
  void wait_for_room(double seconds);

  void note_in_flight(const Buffer& buffer);
  void release_landed(std::unique_ptr<Buffer> buffer);
  void release_unsent(std::unique_ptr<Buffer> buffer);

  /// Call it when the stagers are lost. No buffer that they know of is written again, and later
  /// ones lie in a new memory file.
  void stop_sharing();

  /// Does the slow work, on a background thread. It frees the buffers that are no longer wanted. It
  /// also touches the pages of a spare buffer, if the simulation has ever had to take a new one
  /// while others were in flight. Returns true if it should be called again at once.
  bool maintain();

 private:
  struct SpareRequest {
    wire::Schema schema;
    uint64_t capacity = 0;
    std::vector<uint64_t> rows;  ///< The rows to touch in each column; empty until that is known.
  };

  std::unique_ptr<Buffer> take(const wire::Schema& schema, uint64_t rows, bool keeps_budget);
  std::unique_ptr<Buffer> make_buffer(const wire::Schema& schema, uint64_t rows);
  /// Touches the next few reserved pages. Returns false if there were none left.
  bool touch_reserved();
  uint64_t free_bytes() const;
  void release(std::unique_ptr<Buffer> buffer);

  mutable std::mutex mutex_;
  std::condition_variable landed_;
  uint64_t budget_;
  std::shared_ptr<transport::MemoryFile> file_;
  std::vector<std::unique_ptr<Buffer>> free_;
  std::vector<std::unique_ptr<Buffer>> unwanted_;
  size_t in_flight_ = 0;
  uint64_t in_flight_bytes_ = 0;
  bool full_ = false;
  bool filling_ = false;
  std::optional<SpareRequest> spare_;
  bool has_made_buffer_ = false;
  std::shared_ptr<BufferMemory> reserved_;
  uint64_t reserved_touched_ = 0;  ///< In bytes.
};

}  // namespace jitstager::tap
