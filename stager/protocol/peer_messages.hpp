// What stagers say to each other. They are one program in one MPI job, so the encoding is plain
// CBOR.
//
// A session is a stream from the opening of its taps to their closing. A stream can have several,
// one after another, and messages name the session so that a late one cannot be misapplied.
// Messages travel along a binomial tree that is rooted at stager 0, and those from one stager to
// another arrive in order. Reports on a step are joined on their way up.
#pragma once

#include <variant>

#include "stager/protocol/step_phase.hpp"
#include "stager/run/maintenance.hpp"
#include "stager/run/step_index.hpp"
#include "stager/store/storer.hpp"

namespace jitstager::stager::peer {

// ---- To stager 0 ----

/// A tap has said hello for a stream that has no session at the sender.
struct Join {
  wire::Hello hello;
  uint64_t last_session = 0;  ///< The stream's last session that the sender has seen end.
};

/// The session's first step has reached a stager.
struct Began {
  uint64_t session = 0;
  int64_t timestep = 0;
};

/// The sender's taps will cook nothing from `step` on, until the swap is over.
struct Fenced {
  uint64_t session = 0;
  uint64_t swap = 0;
  uint64_t step = 0;
  std::string refusal;  ///< Set if some tap did not promise that in time.
};

constexpr const char* booked_version_is_beginning =
    "an operator that was booked by timestep is just beginning, and changes must wait until its "
    "first step is stored";

/// All the taps of the sender, and of the stagers below it, have offered their blocks of a step.
struct StepOffered {
  uint64_t session = 0;
  uint64_t step = 0;
  uint32_t stagers = 0;  ///< How many stagers that is.
  /// The blocks' rows and columns, for each stager that would like to write them as they are
  /// pulled.
  std::map<uint32_t, StepMetadata> rows;
};

/// All those stagers' blocks of a step are cooked, or have had the summary pass.
struct StepCooked {
  uint64_t session = 0;
  StepMetadata metadata;
  std::vector<std::pair<uint32_t, uint64_t>> rows;  ///< Each stager, with the records it has kept.
};

/// The answer to CountRanges.
struct RangesCounted {
  uint64_t session = 0;
  features::RangeCountsList counts;
};

/// No step from `end` on can be whole, because a tap has closed or is lost, or the run is halting.
struct Leave {
  uint64_t session = 0;
  uint64_t end = 0;
  std::map<uint64_t, int64_t> beyond;  ///< The timesteps of the later steps that were begun.
  std::string failure;
  bool lost_a_tap = false;
};

// ---- From stager 0 ----

struct Open {
  uint64_t session = 0;
  std::string stream;
  uint32_t ranks = 0;
  ResumePoint start;
  wire::History versions;
};

/// Replaces the session's operators. A non-zero `swap` asks for Fenced.
struct NewOperators {
  uint64_t session = 0;
  wire::History versions;
  uint64_t swap = 0;
  bool needs_every_rank = false;    ///< A rank that has not connected may be cooking already.
  std::vector<uint64_t> raw_steps;  ///< These are sent raw, and a copy is kept for a trial.
};

struct Rescheduled {
  Schedule schedule;
};

struct FeaturesReady {
  uint64_t session = 0;
  features::FeatureSet features;
  bool is_awaited = false;  ///< An earlier step waits to hear whether this one fires the trigger.
};

/// Asks how many of a step's summarised values lie in some ranges, in the search for a quantile.
struct CountRanges {
  uint64_t session = 0;
  uint64_t step = 0;
  features::RangeQueries queries;
};

struct Tuned {
  uint64_t session = 0;
  wire::Tuning tuning;
};

/// The taps are to pass these on to their simulation.
struct Requested {
  uint64_t session = 0;
  wire::SimulationRequests requests;
};

/// The trigger has decided on a step that some tap holds.
struct Decided {
  uint64_t session = 0;
  uint64_t step = 0;
  bool is_quiet = false;
};

/// The answer to StepOffered. Without a reservation, the step is written only once it is whole.
struct Place {
  uint64_t session = 0;
  uint64_t step = 0;
  std::optional<Reservation> reservation;
  uint64_t first_row = 0;
};

/// This and the next start a collective job. Each stager passes them on to its children in a tree,
/// so all stagers get them in one order, but they may overtake stager 0's other messages or fall
/// behind.
struct Store {
  uint64_t session = 0;
  uint64_t step = 0;
  uint64_t job = 0;
  std::shared_ptr<StoreRequest> request;  ///< Only stager 0 has it, and it is not sent.
};

struct RunMaintenance {
  uint64_t job = 0;
  MaintenanceJob work;   ///< The other stagers are sent only its kind.
  uint64_t command = 0;  ///< The client's command that asked for it, if any. It is not sent.
};

/// The session's oldest step is stored, or else journalled as a gap.
struct Settled {
  uint64_t session = 0;
  uint64_t step = 0;
  bool is_stored = false;
};

struct End {
  uint64_t session = 0;
  std::string reason;
  bool is_cut_short = false;  ///< Steps that were begun are not stored.
};

/// Tells the stagers to store the steps that are whole, and to take no more.
struct Halt {};

struct Exit {
  int status = 0;
};

// ---- Either way ----

/// No scheduler may delay the steps before `end`. Stager 0 passes it on to all.
struct Hurry {
  uint64_t session = 0;
  uint64_t end = 0;
  bool is_final =
      false;  ///< The session has failed, so a rank that has not come is not waited for.
  bool is_passed_on = false;
};

/// Asks stager 0 to halt the run.
struct RequestHalt {
  bool has_failed = false;
};

/// The state of each session's oldest step. Each stager tells stager 0 of its own blocks, and
/// stager 0 tells all of the whole step, at the next heartbeat after a change.
struct OldestSteps {
  std::map<uint64_t, StepState> by_session;
};

using Message = std::variant<Join, Began, Fenced, StepOffered, StepCooked, RangesCounted, Leave,
                             Open, NewOperators, Rescheduled, FeaturesReady, CountRanges, Tuned,
                             Requested, Decided, Place, Store, RunMaintenance, Settled, End, Halt,
                             Exit, Hurry, RequestHalt, OldestSteps>;

/// A message on one hop of its way.
struct Envelope {
  static constexpr uint32_t everyone = UINT32_MAX;
  uint32_t from = 0;
  uint32_t to = 0;
  Message message;
};

std::string encode(const Envelope& envelope);
Envelope decode(std::string_view bytes);

}  // namespace jitstager::stager::peer
