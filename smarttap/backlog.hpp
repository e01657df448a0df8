// The blocks that a tap has ended and the stagers have not settled, in memory or in spill files.
// The progress thread owns it.
#pragma once

#include <functional>
#include <map>
#include <optional>

#include "formats/wire/run/lost_steps.hpp"
#include "formats/wire/run/spill_owner.hpp"
#include "smarttap/pending_block.hpp"

namespace jitstager::tap {

/// Steps are counted here from the tap's first.
class Backlog {
 public:
  /// Called when a pending block leaves memory, with the reason if its block is lost.
  using Free = std::function<void(PendingBlock&, const std::string& loss)>;
  /// Runs work that waits for a disk, and passes on what it throws.
  using UseDisk = std::function<void(const std::function<void()>&)>;

  Backlog(const wire::RunDirectory& run, const Identity& identity, Free free_block,
          UseDisk use_disk)
      : run_(run),
        identity_(identity),
        free_(std::move(free_block)),
        use_disk_(std::move(use_disk)),
        lost_{.stream = identity.stream, .tap = identity.tap} {}

  /// The stream's index of the tap's first step. Spilling and offering need it.
  std::optional<uint64_t> first_step;
  bool opens_alone = false;    ///< The tap chose that itself, having met no launch.
  bool records_losses = true;  ///< In the run's directory, which is wrong once another run has it.
  double clock_offset = 0;     ///< From this host's wall clock to the run's.

  /// If it throws, the pending block is as it was.
  void add(PendingBlock&& pending);
  /// The step after the newest.
  uint64_t end() const { return end_; }
  bool has_spilled() const { return !spilled_.empty(); }
  const std::map<uint64_t, PendingBlock>& in_memory() const { return pending_blocks_; }

  /// Moves those of the blocks that are in memory to files.
  void spill(const Path& directory, wire::StepRange steps);
  /// Gives up a pending block that cannot be spilled, and leaves a record of that.
  void drop(PendingBlock& pending, const std::string& cause);
  void drop_all(const std::string& cause);
  /// A view, valid until the step is spilled or settled. A block that is gone is marked as dropped.
  wire::Block block(uint64_t step);
  wire::Block view(const PendingBlock& pending) const;
  /// Frees the blocks of steps that the stagers have stored, and removes their files.
  void forget_stored(wire::StepRange steps);
  /// Lets go of the steps before `end`. The files that they still have are left for `recover`.
  void settle(uint64_t end);

 private:
  void write(const Path& directory, const PendingBlock& pending);
  void free_blocks(wire::StepRange steps);

  const wire::RunDirectory& run_;
  const Identity& identity_;
  Free free_;
  UseDisk use_disk_;
  uint64_t end_ = 0;
  std::map<uint64_t, PendingBlock> pending_blocks_;
  std::map<uint64_t, Path> spilled_;
  /// Of the blocks that were spilled or dropped. The notice of a lost block has its timestep, since
  /// an operator that was booked by timestep may begin there.
  std::map<uint64_t, int64_t> timesteps_;
  std::map<Path, wire::SpillOwner> owners_;  ///< By directory; a new launch may name another.
  std::map<uint64_t, wire::Block> mapped_;   ///< The spilled blocks that have been offered.
  wire::LostSteps lost_;
};

}  // namespace jitstager::tap
