// What one seed runs: the settings, and what is done to the run and when.
#pragma once

#include "stager/control/launch.hpp"
#include "tests/simulator/world.hpp"

namespace jitstager::simulator {

/// Every simulation writes this one stream.
inline const std::string stream_name = "atoms";

struct Incident {
  /// All but the first are faults.
  enum class Kind : uint8_t {
    swap,
    kill_stager,
    stop_stagers,
    freeze_stager,
    delay_stager,
    kill_tap,
    freeze_tap,
    delay_tap,
    break_connection,
    stall_rank,  ///< The rank computes for a long time, while its tap goes on sending heartbeats.
    restart_simulation,
    second_writer,
    fill_disk,
    hang_disk,
    recover,  ///< The user runs `jitstager recover`, which works only if no stagers run.
    late_stagers
  };

  Kind kind = Kind::swap;
  double time = 0;
  double duration = 0;
};

struct Scenario {
  stager::Launch launch;
  uint32_t stagers = 1;
  uint32_t ranks = 1;
  uint32_t steps = 1;
  uint32_t buffers = 1;  ///< A tap has memory for this many blocks.
  double step_seconds = 0;
  double work_seconds = 0;  ///< The longest that one piece of a stager's work takes.
  double latency = 0;
  double mapped_share = 0;  ///< The chance that a stager can map a tap's memory.
  bool has_features = false;
  bool remembers = false;  ///< The snippet also remembers a value for each id.
  uint32_t quantile_rounds = 0;
  std::optional<uint32_t> before;   ///< If set, the operator has a trigger with this --before.
  std::set<uint64_t> firing_steps;  ///< In each simulation's own count.
  bool notices_deaths = false;      ///< Otherwise a dead peer is only silent.
  bool restarts_stagers = false;
  std::vector<Incident> incidents;

  static Scenario draw(Random& random);

  /// The first operator. Swaps keep its selection.
  wire::Operator first_operator() const;
  /// Whether a run without faults must leave out that step's records.
  bool is_quiet(uint64_t local_step) const;
  double timeout() const { return launch.taps.timeout; }
  double heartbeat_period() const { return launch.taps.heartbeat_period(); }
  bool has(Incident::Kind kind) const;
  bool has_faults() const;
  std::string describe() const;
};

std::string_view name_of(Incident::Kind kind);

}  // namespace jitstager::simulator
