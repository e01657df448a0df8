// What a run is started with. The journal keeps a copy.
#pragma once

#include <map>
#include <string>

#include <set>

#include "formats/files/step_header.hpp"
#include "formats/files/stripe_writer.hpp"
#include "stager/control/schedule.hpp"

namespace jitstager::stager {

struct Launch {
  enum class Existing : uint8_t { refuse, append, overwrite };
  enum class Layout : uint8_t { steps, per_stager, packed };

  std::string out;
  Existing existing = Existing::refuse;
  /// The operator of each stream. The entry "" is for the streams that have no entry.
  std::map<std::string, wire::Operator> operators;
  /// Histories to repeat in place of those operators, by stream.
  std::map<std::string, wire::History> histories;
  bool skip_on_mismatch = false;
  wire::TapSettings taps;
  bool chooses_strategy = false;  ///< The specializer may depart from `taps.strategy`.
  bool specializes = true;        ///< Off only in the benchmark that measures what that gains.
  double max_overhead = 5;        ///< In percent of the simulation's time.
  files::Storage storage;
  Layout layout = Layout::steps;
  std::string part_directory = "parts";  ///< Where per-stager parts go, as in StepSummary.
  files::WriteOptions writing;           ///< How a pack is written.
  uint64_t keep_last = 0;                ///< The steps of each stream to keep; 0 for all.
  /// The request that `apply` was given, if this is its launch.
  Json application;
  uint64_t stager_memory = uint64_t{4} << 30;
  Schedule schedule;
  bool stores = true;  ///< If false, steps only go to subscribers.
  /// The run whose stream this one takes in, in place of a simulation's.
  std::string upstream;
  std::string upstream_stream;
  /// The parts of the compactor that are switched off.
  std::set<std::string> compactor_without;
  bool waits_for_lost_taps = false;
  bool rewinds = false;
  /// RunState sets this if the launch rewinds. It has each stream's first step of this launch.
  std::map<std::string, uint64_t> first_steps;
  std::string interface;  ///< Empty for loopback.
  std::string provider;
  double first_tap_timeout = 3600;
  /// The seconds after which a stager stops cooking a block, so that a slow snippet cannot hold a
  /// simulation for ever. There is no limit if no simulation is waiting.
  std::optional<double> cook_time_limit;

  /// Each stager sets this as it starts, and it is not journalled.
  bool spans_hosts = false;

  /// Set when a launcher starts the stagers, which then end when it says so or is gone.
  int launcher_pid = 0;
  bool features_were_chosen = false;  ///< --features was given.
  /// Under `lammps --every`: that option and those that go with it, by name, for --append to
  /// repeat.
  std::map<std::string, std::vector<std::string>> lammps_options;

  /// With `histories`: by stream, the steps in which the trigger was fired by hand.
  std::map<std::string, std::set<uint64_t>> triggered_steps;
  /// A command for the shell. It is not journalled, so that no run's directory can start one.
  std::string on_alert;

  const wire::Operator& operator_for(const std::string& stream) const;
  bool has_operator() const;
};

JITSTAGER_JSON_ENUM(Launch::Layout, {{Launch::Layout::steps, "steps"},
                                     {Launch::Layout::per_stager, "per-stager"},
                                     {Launch::Layout::packed, "packed"}})
/// What a stager tells the relay process that it starts under `stage --from`.
struct StartRelay {
  Launch launch;
  uint32_t rank = 0;
  uint32_t ranks = 0;
};

JITSTAGER_DECLARE_JSON(Launch);
JITSTAGER_DECLARE_JSON(StartRelay);

}  // namespace jitstager::stager
