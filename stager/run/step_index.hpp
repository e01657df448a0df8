// What has become of each step of a run, and so where a stream resumes. It is pure: RunState fills
// it from the journal and the directory, and the simulator from its own disk.
//
// It also knows which simulation made each stored step. That is the proof that a tap's block is
// stored. A step's number and timestep are not, since another simulation may have used the same. A
// simulation is here one opening of a stream by all its ranks. Taps make no collective call, so
// each draws an id of its own, and the simulation's id is a hash of theirs.
#pragma once

#include <map>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "formats/files/step_summary.hpp"
#include "formats/wire/messages/messages.hpp"

namespace jitstager::stager {

/// `taps` are in rank order.
std::string simulation_id(const std::vector<uint64_t>& taps);

/// Where a session begins, and whose it is.
struct ResumePoint {
  uint64_t first_step = 0;
  uint64_t first_local_step = 0;  ///< The taps' own count for that step.
  bool is_resumed = false;        ///< The taps have made steps before this session.
  bool is_restart = false;  ///< The simulation has had no step stored, so --rewind applies to it.
  std::vector<uint64_t> taps;  ///< By rank. Empty if the simulation has never stored a step.
  std::vector<uint64_t>
      other_taps;  ///< In that case, the taps of simulations that have, ascending.
  std::vector<wire::StepRange> stored;  ///< The simulation's stored steps, in its own count.
  uint64_t job = 0;                     ///< That of the tap which asked for the session.

  /// Whether the tap can be of this session's simulation.
  bool admits(const wire::Hello& hello) const;
};

/// What the spill directories say of a stream.
struct SpillState {
  uint64_t end = 0;                         ///< The step after the last that is spilled.
  std::optional<uint64_t> live_first_step;  ///< That of a live tap which is spilling.
};

class StepIndex {
 public:
  bool has_simulation(const std::string& id) const { return simulations_.contains(id); }
  bool has_simulations() const { return !simulations_.empty(); }
  void add_simulation(const std::string& id, const std::vector<uint64_t>& taps);
  /// Notes which simulation has made a step, and its timestep.
  void note_origin(const files::StepSummary& step);
  /// The step has a file, or has had one, or has gone to subscribers in place of that.
  void note_stored(const std::string& stream, uint64_t step);
  void note_removed(const std::string& stream, uint64_t step, int64_t timestep);
  void note_gap(const std::string& stream, uint64_t step);

  bool has_gap(const std::string& stream, uint64_t step) const {
    return of(stream).gaps.contains(step);
  }
  /// The timestep of a step that has been removed.
  std::optional<int64_t> removed(const std::string& stream, uint64_t step) const;
  std::optional<int64_t> last_timestep(const std::string& stream) const {
    return of(stream).last_timestep;
  }
  uint64_t after_last_stored(const std::string& stream) const { return of(stream).after_stored; }
  /// The first number that no stored step, gap or spilled step has.
  uint64_t next_step(const std::string& stream, const SpillState& spills) const;
  /// Empty for a tap whose simulation has never stored a step.
  std::string simulation_of(uint64_t tap) const;
  /// The number under which this step of the tap's was stored, if it was.
  std::optional<uint64_t> stored_as(uint64_t tap, uint64_t local_step) const;

  /// For a session that this tap is the first to ask for.
  ResumePoint resume_point(const wire::Hello& hello, const SpillState& spills) const;

 private:
  struct Stream {
    uint64_t after_stored = 0;
    std::set<uint64_t> gaps;
    std::map<uint64_t, int64_t> removed;
    uint64_t last_step = 0;
    std::optional<int64_t> last_timestep;
  };
  /// Consecutive steps of a simulation that are stored under consecutive numbers.
  struct Series {
    uint64_t count = 0;
    uint64_t first_step = 0;
  };
  struct Simulation {
    std::vector<uint64_t> taps;
    std::map<uint64_t, Series> stored;  ///< By the first's local step.
  };

  const Stream& of(const std::string& stream) const;
  void describe_simulation(const wire::Hello& hello, ResumePoint& start) const;

  std::map<std::string, Stream> streams_;
  std::map<std::string, Simulation> simulations_;
  std::map<uint64_t, std::string> by_tap_;
};

}  // namespace jitstager::stager
