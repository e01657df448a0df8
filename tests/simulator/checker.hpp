// Checks the promises. It knows what no real process does: which simulation each tap belongs to,
// and when work was really done. A broken promise is thrown.
#pragma once

#include "tests/simulator/disk.hpp"
#include "tests/simulator/scenario.hpp"

namespace jitstager::simulator {

class Checker {
 public:
  Checker(const Scenario& scenario, const World& world, const Disk& disk)
      : scenario_(scenario), world_(world), disk_(disk) {}

  void note_tap(uint64_t tap, uint32_t simulation, uint32_t rank, uint32_t ranks);
  void note_ended(BlockId block) { ended_.insert(block); }
  /// The tap has been told that the block is stored.
  void note_acknowledged(BlockId block);
  /// The block is in a journalled gap, its simulation has been told of its loss, or it was in the
  /// memory of a tap that was killed.
  void note_given_up(BlockId block) { given_up_.insert(block); }
  /// A step has become a gap because a tap cooked it with another operator than the journal's.
  void note_wrong_operator(const std::string& problem) const;
  /// Some stager has done a piece of work, or a process that was frozen or delayed goes on.
  void note_progress() { last_progress_ = world_.now(); }
  /// A fault is in force for this long from now.
  void note_fault(double duration);

  /// `since` is when the simulation began to wait, or its tap last connected or freed a block.
  void check_wait(const Process& tap, double since) const;
  /// For when a watchdog ends the stagers.
  void check_abort(const std::string& reason) const;
  /// For when a step is about to get its file.
  void check_commit(const StepFile& file);
  /// For after the last recovery.
  void check_end() const;

  bool has_stored_step(uint32_t simulation) const;

 private:
  struct Origin {
    uint32_t simulation;
    uint32_t rank;
    uint32_t ranks;
  };
  /// A simulation and its own count of a step.
  using StepId = std::pair<uint32_t, uint64_t>;

  StepId step_of(BlockId block) const { return {taps_.at(block.first).simulation, block.second}; }
  std::string describe(BlockId block) const;

  const Scenario& scenario_;
  const World& world_;
  const Disk& disk_;
  std::map<uint64_t, Origin> taps_;
  std::set<BlockId> ended_;
  std::set<BlockId> acknowledged_;
  std::set<BlockId> given_up_;
  std::map<StepId, uint64_t> stored_as_;
  double last_progress_ = 0;
  double faults_end_ = 0;
};

/// What all parts of one seed's run share.
struct Context {
  const Scenario& scenario;
  World& world;
  Disk& disk;
  Checker& checker;

  bool is_disk_full() const { return world.now() < disk.full_until; }
};

}  // namespace jitstager::simulator
