// Sorts one stream's spilled blocks into steps, and decides what becomes of each. It is pure:
// recover.cpp reads the files.
//
// The blocks of a step have the same local step, and come from the taps of one simulation. Once a
// simulation has had a whole step, the journal says which taps are its. Other taps are matched by
// their job, their number of ranks, their first step's number, their timesteps, and when they made
// their steps.
#pragma once

#include <functional>
#include <map>
#include <set>
#include <string>
#include <vector>

#include "formats/posix/file.hpp"
#include "formats/wire/messages/messages.hpp"

namespace jitstager::stager {

/// What a spill file's frame says of it.
struct SpilledBlock {
  Path path;
  uint32_t rank = 0;
  uint32_t ranks = 1;
  uint64_t step = 0;
  uint64_t tap = 0;
  uint64_t local_step = 0;
  int64_t timestep = 0;
  double began = 0;
  uint64_t job = 0;

  /// Files from before format version 4 name no tap, so each is given an even id of its own.
  bool names_its_tap() const { return tap % 2 == 1; }
};

struct SpilledStep {
  uint64_t step = 0;      ///< The highest number that any of its blocks has.
  size_t simulation = 0;  ///< Simulations count from 0, in the order of their first spilled steps.
  /// By rank. A block that lies in several spill directories is here several times.
  std::multimap<uint32_t, SpilledBlock> blocks;
  bool may_be_mixed = false;  ///< One of its taps fits another simulation just as well.

  const SpilledBlock& first() const { return blocks.begin()->second; }
  /// One for each rank that has a block, in rank order.
  std::vector<Path> paths() const;
  bool is_whole() const { return paths().size() == first().ranks; }
};

/// `simulation_of` gives a tap's simulation, or the empty string if that is not known. The steps
/// come in order of number, and those of one number with the latest simulation's first.
std::vector<SpilledStep> sort_into_steps(const std::vector<SpilledBlock>& blocks,
                                         const std::function<std::string(uint64_t)>& simulation_of);

/// Decides on a stream's spilled steps, which it must be given in the order above.
class RecoveryPlanner {
 public:
  enum class Choice : uint8_t {
    remove_files,  ///< A tap spills a step that is stored if it lost the stagers before it heard
                   ///< so.
    recover,       ///< Store it if it is whole, and otherwise journal a gap.
    renumber,      ///< The same, but after all others and under the next free number.
    leave  ///< Live taps may yet bring what it lacks, or need the number that it would take.
  };
  struct Decision {
    Choice choice;
    wire::StepRange holes;  ///< Steps before it that nobody has spilled, to journal as gaps.
  };

  /// `live_taps` are those that are seen to be spilling. With `expects_taps` there may be others.
  /// Steps from `end` on belong to a session that is open.
  RecoveryPlanner(uint64_t after_last_stored, std::set<uint64_t> live_taps, bool expects_taps,
                  uint64_t end);

  /// `is_stored` is about these very blocks, and `is_taken` about the step's number.
  Decision decide(const SpilledStep& step, bool is_stored, bool is_taken);

 private:
  uint64_t expected_;
  std::set<uint64_t> live_taps_;
  uint64_t end_;
  bool stops_at_a_hole_;
  std::map<size_t, uint64_t> after_renumbered_;  ///< The next local step, by simulation.
};

}  // namespace jitstager::stager
