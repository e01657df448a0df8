// Sorts one stream's spilled blocks into steps. It is pure: recover.cpp reads the files.
//
// The blocks of a step have the same local step, and come from the taps of one simulation. Once a
// simulation has had a whole step, the journal says which taps are its. Other taps are matched by
// their number of ranks, their first step's number, their timesteps, and when they made their
// steps.
#pragma once

#include <functional>
#include <map>
#include <string>
#include <vector>

#include "formats/posix/file.hpp"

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

  /// Files from before format version 4 name no tap, so each is given an even id of its own.
  bool names_its_tap() const { return tap % 2 == 1; }
};

struct SpilledStep {
  uint64_t step = 0;      ///< The highest number that any of its blocks has.
  size_t simulation = 0;  ///< Simulations count from 0, in the order of their first spilled steps.
  /// By rank. A block that lies in several spill directories is here several times.
  std::multimap<uint32_t, SpilledBlock> blocks;

  const SpilledBlock& first() const { return blocks.begin()->second; }
  /// One for each rank that has a block, in rank order.
  std::vector<Path> paths() const;
  bool is_whole() const { return paths().size() == first().ranks; }
};

/// `simulation_of` gives a tap's simulation, or the empty string if that is not known. The steps
/// come in order of number, and those of one number with the latest simulation's first.
std::vector<SpilledStep> sort_into_steps(const std::vector<SpilledBlock>& blocks,
                                         const std::function<std::string(uint64_t)>& simulation_of);

}  // namespace jitstager::stager
