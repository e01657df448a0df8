// What the command line can ask of a live run, and the answers.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "formats/wire/messages/typed_message.hpp"
#include "stager/control/schedule.hpp"
#include "stager/control/transforms.hpp"

namespace jitstager::stager {

struct ChangeResult;

/// A change of operator. What is not given stays as it is.
struct Change {
  using Reply = ChangeResult;
  std::string stream;                ///< Empty for every stream that the change fits.
  std::optional<wire::Operator> op;  ///< A new operator, with its own parameters and fields.
  std::optional<uint32_t> to_version;
  bool undoes = false;  ///< Goes back to the version that the current one has replaced.
  std::map<std::string, std::string> parameters;
  std::optional<std::vector<std::string>> fields;
  std::vector<std::pair<uint32_t, uint32_t>> ranks;  ///< If any, `op` is for these alone.
  std::optional<uint64_t> at_step;
  std::optional<std::vector<std::string>> tags;
  TransformOptions transforms;                   ///< These stay when the snippet changes.
  std::vector<wire::Operator> arrays;            ///< These stay too. changed() merges them in.
  std::map<std::string, std::string> selection;  ///< These stay too.
  std::optional<int64_t> at_timestep;
  /// Nothing is changed. The taps of one stream are asked for a raw step to try the change on.
  bool is_trial = false;
};

/// A change of how a run works, which alters no result and so makes no version.
struct Adjustment {
  using Reply = wire::NoReply;
  std::string stream;  ///< Empty for all.
  std::optional<wire::Placement> placement;
  std::optional<double> max_overhead;
  std::optional<std::vector<LayerChoice>> layers;  ///< These two are for all streams.
  std::optional<double> max_delay;
};

struct Agreed {
  std::string stream;  ///< Empty if no stream has opened yet.
  uint32_t version = 0;
  uint64_t first_step = 0;  ///< With a timestep, it is only the earliest that it can be.
  std::optional<int64_t> awaited_timestep;
};

struct ChangeResult {
  std::vector<Agreed> changes;
  std::string warnings;
  double compile_seconds = 0;
};

/// The answer to a trial.
struct TrialResult {
  std::string stream;
  uint32_t ranks = 0;
  wire::Version version;  ///< What a swap would make. Its first step is the one that comes raw.
  std::string warnings;
};

/// Asks the simulation to give its steps at another interval.
struct ChangeInterval {
  struct Reply {
    std::vector<std::string> asked;
    std::vector<std::string> unable;  ///< These streams' simulations cannot change theirs.
  };
  std::string stream;  ///< Empty for all.
  int32_t every = 0;
};

/// Asks the stagers to store what they hold, and to end.
struct Stop {
  using Reply = wire::NoReply;
};

/// Asks the simulation to end its run in good order.
struct StopSimulation {
  using Reply = std::vector<std::string>;  ///< The streams whose taps are told.
};

/// Fires the trigger in the next step whose features are found.
struct FireTrigger {
  using Reply = std::vector<std::string>;  ///< The streams that have one.
  std::string stream;                      ///< Empty for all.
};

struct Status {
  using Reply = Json;  ///< What `status --json` prints.
};

JITSTAGER_DECLARE_JSON(Change);
JITSTAGER_DECLARE_JSON(FireTrigger);
JITSTAGER_DECLARE_JSON(Adjustment);
JITSTAGER_DECLARE_JSON(Agreed);
JITSTAGER_DECLARE_JSON(ChangeResult);
JITSTAGER_DECLARE_JSON(TrialResult);
JITSTAGER_DECLARE_JSON(ChangeInterval);
JITSTAGER_DECLARE_JSON(ChangeInterval::Reply);

Json send_encoded_command(const std::string& out, const std::string& command);

/// Sends a command to the run in `out`, and returns its reply. A refusal is thrown as it was at the
/// stager, as Error or UsageError.
template <class Command>
Command::Reply send_command(const std::string& out, const Command& command) {
  return send_encoded_command(out, wire::to_message(command))
      .template get<typename Command::Reply>();
}

}  // namespace jitstager::stager
