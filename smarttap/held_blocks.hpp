// Raw blocks that the tap holds back, to cook them on its own thread once the stagers have worked
// out what needs the whole step. So only the records that are kept travel. The progress thread owns
// it.
//
// Holding is only a saving. A block may be let go at any time, and the stagers then cook it.
#pragma once

#include <deque>

#include "smarttap/buffer_pool.hpp"
#include "smarttap/pending_block.hpp"

namespace jitstager::tap {

class HeldBlocks {
 public:
  /// Runs slow work while the heartbeats go on.
  using RunAside = std::function<void(const std::function<void()>&)>;
  /// Tells the stagers of a pass over a block that is not cooked yet.
  using Report = std::function<void(const PendingBlock&)>;

  HeldBlocks(uint32_t rank, BufferPool& pool, AsyncCompiler& kernels, RunAside run_aside,
             Report report)
      : rank_(rank),
        pool_(pool),
        kernels_(kernels),
        run_aside_(std::move(run_aside)),
        report_(std::move(report)) {}

  /// Whether the block must come here: it may be held, or must keep its place behind one that is.
  bool wants(const PendingBlock& pending) const { return !blocks_.empty() || may_be_held(pending); }
  void add(PendingBlock&& pending) { blocks_.push_back(std::move(pending)); }
  bool empty() const { return blocks_.empty(); }

  /// Makes the passes that have become possible. Returns the oldest block if it is cooked or is to
  /// go raw, as all do with `lets_go`, and otherwise null. Call pop() once it has moved on.
  PendingBlock* advance(bool lets_go, double time_limit);
  void pop();

  void learn(const wire::RememberedRows& rows);
  /// The summarised values of a step whose last pass has been reported; null for any other.
  const wire::Table* subjects(uint64_t step) const;
  /// The steps before `end` are settled.
  void settle(uint64_t end);
  /// New stagers know nothing of what the last have sent.
  void start_over();

 private:
  /// A reported pass. The stagers may still ask about its values after the block has gone raw.
  struct Pass {
    PendingBlock::Part output;
    wire::Table subjects;
    features::FeaturesPointer features;
  };

  static bool may_be_held(const PendingBlock& pending);
  /// Returns false if the block must wait.
  bool work_on(PendingBlock& pending, double time_limit);
  bool make_pass(PendingBlock& pending, const HeldKernel& held, double time_limit);
  void forget_pass(uint64_t step);

  uint32_t rank_;
  BufferPool& pool_;
  AsyncCompiler& kernels_;
  RunAside run_aside_;
  Report report_;
  std::deque<PendingBlock> blocks_;
  std::map<uint64_t, Pass> passes_;  ///< By step, counted from the tap's first.
  uint64_t bytes_exchanged_ = 0;     ///< For the oldest block, in its passes so far.
  features::RememberedTable remembered_;
  std::optional<uint64_t> remembered_step_;  ///< The stream's step that those rows are for.
};

}  // namespace jitstager::tap
