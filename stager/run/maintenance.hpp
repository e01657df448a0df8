// A request about stored steps, which one stager takes and all carry out; or a command alone, where
// no stagers are live.
#pragma once

#include "stager/run/run_state.hpp"
#include "stager/store/part_files.hpp"

namespace jitstager::stager {

struct MaintenanceJob {
  using Reply = Json;  ///< The list that run_maintenance returns.
  enum class Kind : uint8_t { inspect, remove, trim };

  Kind kind = Kind::inspect;
  /// By stream. `trim` needs only the stream, of which it removes all but the launch's last steps.
  std::map<std::string, std::vector<uint64_t>> steps;
};

JITSTAGER_DECLARE_JSON(MaintenanceJob);

/// Only the leader has the run state and the steps. It gets a list of the steps that were found,
/// each with its "stream" and "step", and for `inspect` its "parts".
Json run_maintenance(Communicator& communicator, const MaintenanceJob& maintenance,
                     const Launch& launch, RunState* run_state);

}  // namespace jitstager::stager
