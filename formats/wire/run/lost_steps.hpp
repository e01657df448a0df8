// The record that a tap leaves of steps that it could neither send nor spill.
//
// The usual cause is a full disk, where no byte can be written. So the record is the name of an
// empty file in the run's directory, and one name covers a whole series of steps.
#pragma once

#include <string>
#include <vector>

#include "formats/wire/run/run_directory.hpp"

namespace jitstager::wire {

/// Consecutive steps of one tap whose timesteps are evenly spaced.
struct LostSteps {
  static constexpr const char* reason = "a tap could neither send nor spill it, and dropped it";

  std::string stream;
  uint64_t first_step = 0;
  uint64_t count = 0;
  int64_t first_timestep = 0;
  int64_t interval = 0;
  uint64_t tap = 0;  ///< These two identify the first block, as in a Frame.
  uint64_t first_local_step = 0;

  /// Of the step `first_step + index`.
  int64_t timestep(uint64_t index) const;
  Path path(const RunDirectory& run) const;

  /// Adds a step to the series, or begins a new series if it does not continue this one, and
  /// records that in the directory if it can.
  void add(const RunDirectory& run, uint64_t step, uint64_t local_step, int64_t timestep);

  static std::vector<LostSteps> find(const RunDirectory& run);
};

}  // namespace jitstager::wire
