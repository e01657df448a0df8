// Decides when one stager pulls each block. It reads no clock and moves no data.
//
// Memory comes first: a stream's oldest step is always admitted, into scratch files where it would
// exceed the budget, and later steps may fill only half the budget. So the oldest can always be
// stored. The stack's layers then only delay: never past a deadline, and never a step that a
// blocked or closing tap waits for.
#pragma once

#include <map>
#include <set>

#include "stager/scheduler/stack.hpp"

namespace jitstager::stager {

/// Permission to pull a portion of a block.
struct Grant {
  uint64_t stream = 0;
  uint64_t step = 0;
  uint32_t rank = 0;
  uint64_t offset = 0;
  uint64_t bytes = 0;
  bool is_last = false;
  bool in_scratch = false;
};

class Scheduler {
 public:
  explicit Scheduler(uint64_t memory_budget) : budget_(memory_budget) {}

  void set_stack(Stack stack) { stack_ = std::move(stack); }
  const Schedule& schedule() const { return stack_.schedule(); }

  /// This stager has `ranks` taps of the stream, from `first_rank` on.
  void open(uint64_t stream, uint64_t first_step, uint32_t first_rank, uint32_t ranks);
  void close(uint64_t stream);

  void submit(uint64_t stream, Request request);
  void note_phases(uint64_t stream, uint32_t rank, const wire::Phases& phases);
  /// A waiting tap's blocks go first.
  void note_waiting(uint64_t stream, uint32_t rank, bool waiting);
  /// Stops delaying the steps before `end`, because a tap of some stager is waiting for them.
  void hurry(uint64_t stream, uint64_t end);

  std::vector<Grant> poll(double now);
  void note_landed(const Grant& grant, double now);

  /// A step is paced if the stack has an `in-order` layer and all its blocks can be written as they
  /// arrive. It is then pulled only two blocks ahead of the writing.
  bool is_paced(uint64_t stream, uint64_t step) const;
  void stop_pacing(uint64_t stream, uint64_t step);
  /// The oldest step cannot be settled before the steps up to `end` are cooked, so they get memory
  /// as it does.
  void note_needed(uint64_t stream, uint64_t end);
  void note_written(uint64_t stream, uint64_t step, uint32_t rank);

  /// Frees the memory of the stream's oldest step, which has been stored or given up.
  void settle(uint64_t stream);

  /// Whether a layer is holding a request back, so that time alone may change poll's answer.
  bool is_delaying() const { return delaying_; }
  uint64_t memory_in_use() const { return memory_in_use_; }
  uint64_t peak_memory() const { return peak_memory_; }

 private:
  struct Entry {
    Request request;
    bool is_admitted = false;
    bool in_scratch = false;
    bool in_flight = false;
  };

  struct Step {
    std::map<uint32_t, Entry> ungranted;  ///< The blocks with bytes yet to grant, by rank.
    std::set<uint32_t> granted;
    uint32_t granted_in_a_row = 0;  ///< Counted from this stager's first rank.
    std::map<uint32_t, uint64_t>
        held;  ///< The memory of each block that is admitted and not written.
    bool is_paced = true;
  };

  struct Stream {
    uint64_t oldest = 0;
    uint32_t first_rank = 0;
    uint32_t ranks = 0;
    uint64_t needed_before = 0;
    uint64_t hurry_before = 0;
    std::map<uint64_t, Step> steps;
    std::set<uint64_t> steps_to_poll;
    std::map<uint32_t, wire::Phases> phases;
    std::set<uint32_t> waiting;
    uint32_t in_flight = 0;
    uint64_t bytes_in_flight = 0;
  };

  /// Returns false if a block of the step lacks memory.
  bool poll_step(uint64_t id, Stream& stream, uint64_t index, double now,
                 std::vector<Grant>& grants);
  void free(const Step& step);
  bool has_memory(const Stream& stream, const Entry& entry) const;
  uint64_t allowance(const Stream& stream, const Request& request, bool is_next, double now);
  Grant grant(uint64_t id, Stream& stream, Step& step, Entry& entry, uint64_t allowed, double now);

  uint64_t budget_;
  Stack stack_;
  std::map<uint64_t, Stream> streams_;
  uint64_t memory_in_use_ = 0;
  uint64_t peak_memory_ = 0;
  uint32_t in_flight_ = 0;
  uint64_t bytes_in_flight_ = 0;
  double busy_since_ = 0;  ///< When a portion last arrived, or the link stopped being idle.
  bool delaying_ = false;
};

}  // namespace jitstager::stager
