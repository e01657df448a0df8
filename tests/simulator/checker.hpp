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
  /// `cooked_as` is the step's number, if the tap has cooked the block.
  void note_ended(BlockId block, std::optional<uint64_t> cooked_as) { ended_[block] = cooked_as; }
  /// The tap has been told that the block is stored.
  void note_acknowledged(BlockId block);
  /// The block is in a journalled gap, its simulation has been told of its loss, or it was in the
  /// memory of a tap that was killed.
  void note_given_up(BlockId block) { given_up_.insert(block); }
  /// New stagers know no taps yet, and count their deadlines from now.
  void note_launch();
  /// The stagers have sent the tap its operators.
  void note_admitted(uint64_t tap);
  /// A swap has been journalled.
  void note_swap(const wire::Version& version);
  /// Whether the block's operator was booked for its timestep or an earlier one.
  bool was_booked_for(const wire::Frame& frame) const {
    const auto booked = booked_timesteps_.find(frame.version);
    return booked != booked_timesteps_.end() && booked->second <= frame.info.timestep;
  }
  /// Some stager has done a piece of work, or a process that was frozen or delayed goes on.
  void note_progress() { last_progress_ = world_.now(); }
  /// A fault is in force for this long from now.
  void note_fault(double duration);

  /// `since` is when the simulation began to wait, or its tap last connected or freed a block.
  void check_wait(const Process& tap, double since) const;
  /// For when a watchdog ends the stagers.
  void check_abort(const std::string& reason) const;
  /// For when a block is checked against the version that the journal has for its step.
  void check_operator(const wire::Frame& frame, uint32_t version);
  /// For when the live stagers are about to store a step.
  void check_trigger(const files::StepSummary& step, bool is_quiet) const;
  /// For when a step is about to get its file.
  void check_commit(const StepFile& file);
  /// For after the last recovery.
  void check_end() const;

  bool has_stored_step(uint32_t simulation) const;
  /// Recovery stores the step with the operator that its taps had, and not the journal's.
  void note_old_operator(uint64_t step) { with_old_operator_.insert(step); }
  void note_refused_step() { has_refused_step_ = true; }
  /// Whether a step was refused because its taps had cooked it with different operators.
  bool has_refused_step() const { return has_refused_step_; }

 private:
  /// Whether a version was booked by timestep, and began at a step of another simulation.
  bool was_begun_by_another(uint32_t version, const wire::Frame& frame) const;
  /// The timestep for which `version` was booked, if an earlier simulation than the step's began
  /// it.
  std::optional<int64_t> awaits_again(uint32_t version, const files::StepSummary& step) const;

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
  std::map<BlockId, std::optional<uint64_t>> ended_;
  std::set<uint64_t> admitted_;  ///< The taps of the last simulation that these stagers admitted.
  std::map<uint32_t, std::set<uint64_t>> taps_at_swap_;  ///< What that was, by version.
  std::map<uint32_t, int64_t> booked_timesteps_;         ///< By version.
  /// For each step's number, the simulations that have offered or stored a block under it.
  std::map<uint64_t, std::set<uint32_t>> simulations_at_;
  bool has_refused_step_ = false;
  std::set<uint64_t> with_old_operator_;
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
