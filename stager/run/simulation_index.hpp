// Which simulation made each stored step. It is the proof that a tap's block, or a spill file, is
// stored: a step's number and timestep are not, since another simulation may have used the same.
//
// A simulation is here one opening of a stream by all its ranks. Taps make no collective call, so
// each draws an id of its own, and the simulation's id is a hash of theirs.
#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "formats/files/step_summary.hpp"
#include "formats/wire/messages/messages.hpp"

namespace jitstager::stager {

/// `taps` are in rank order.
std::string simulation_id(const std::vector<uint64_t>& taps);

/// What the stagers need to know of a simulation that comes back.
struct KnownSimulation {
  std::vector<uint64_t> taps;           ///< By rank. Empty if the simulation is not known.
  std::vector<wire::StepRange> stored;  ///< Ascending, in the simulation's own count.
};

class SimulationIndex {
 public:
  bool contains(const std::string& id) const { return simulations_.contains(id); }
  bool empty() const { return simulations_.empty(); }
  void add(const std::string& id, const std::vector<uint64_t>& taps);
  /// Passes over a step whose simulation is not known, and one that is derived from another.
  void note_stored(const files::StepSummary& step);

  /// Empty for a tap whose simulation has never had all its ranks in one step.
  std::string simulation_of(uint64_t tap) const;
  /// The number under which this step of the tap's was stored, if it was.
  std::optional<uint64_t> stored_as(uint64_t tap, uint64_t local_step) const;
  KnownSimulation describe(uint64_t tap) const;

 private:
  /// Consecutive steps of a simulation that are stored under consecutive numbers.
  struct Series {
    uint64_t count = 0;
    uint64_t first_step = 0;
  };
  struct Simulation {
    std::vector<uint64_t> taps;
    std::map<uint64_t, Series> stored;  ///< By the first's local step.
  };

  std::map<std::string, Simulation> simulations_;
  std::map<uint64_t, std::string> by_tap_;
};

}  // namespace jitstager::stager
