// What stagers say to each other. They are one program in one MPI job, so notes are plain CBOR.
//
// A session is a stream from the opening of its taps to their closing. A stream can have several,
// one after another, and notes name the session so that a late one cannot be misapplied.
#pragma once

#include <variant>

#include "formats/features/feature_set.hpp"
#include "stager/control/schedule.hpp"
#include "stager/cook/step_metadata.hpp"
#include "stager/run/maintenance.hpp"
#include "stager/run/simulation_index.hpp"
#include "stager/store/step_sink.hpp"

namespace jitstager::stager::note {

// ---- To stager 0 ----

/// A tap has said hello for a stream that has no session here.
struct Join {
  std::string stream;
  uint32_t ranks = 0;
  uint64_t last_session = 0;  ///< The stream's last that the sender saw end.
  // These four are as in the tap's hello.
  std::optional<uint64_t> resume_step;
  bool opens_alone = false;
  uint64_t tap = 0;
  uint64_t local_step = 0;
};

/// The session's first step has reached a stager.
struct Began {
  uint64_t session = 0;
  int64_t timestep = 0;
};

struct Fenced {
  uint64_t session = 0;
  uint64_t swap = 0;
  uint64_t step = 0;
  std::string refusal;
};

/// All the sender's blocks of a step have been requested.
struct Counted {
  uint64_t session = 0;
  uint64_t step = 0;
  std::optional<StepMetadata>
      metadata;  ///< Their rows and columns, if they are to be written as they come.
};

/// All the sender's blocks of a step are cooked, or surveyed.
struct StepCooked {
  uint64_t session = 0;
  StepMetadata metadata;
};

struct Answered {
  uint64_t session = 0;
  features::RangeCountsList answers;
};

/// No step from `end` on can be whole, as a tap has closed or is lost, or the run is halting.
struct Leave {
  uint64_t session = 0;
  uint64_t end = 0;
  std::map<uint64_t, int64_t> beyond;  ///< The timesteps of the later steps that were begun.
  std::string failure;
  bool lost_a_tap = false;
};

// ---- From stager 0 ----

/// Opens the session, or changes its orders.
struct OperatorSchedule {
  uint64_t session = 0;
  std::string stream;
  uint32_t ranks = 0;
  uint64_t first_step = 0;
  wire::History versions;
  uint64_t swap = 0;
  bool is_resumed = false;        ///< Its taps have had other stagers, or an earlier session.
  uint64_t first_local_step = 0;  ///< The taps' own count for `first_step`.
  KnownSimulation simulation;     ///< Only in the orders that open the session.
};

struct Rescheduled {
  Schedule schedule;
};

struct FeaturesReady {
  uint64_t session = 0;
  features::FeatureSet feature_set;
};

struct Asked {
  uint64_t session = 0;
  uint64_t step = 0;
  features::RangeQueries queries;
};

struct Tuned {
  uint64_t session = 0;
  wire::Tuning tuning;
};

/// The answer to Counted. Without a reservation, the step is written only once it is whole.
struct Place {
  uint64_t session = 0;
  uint64_t step = 0;
  std::optional<Reservation> reservation;
  uint64_t first_row = 0;
};

/// All stagers are to store the step, as one team's job. Each passes these two on to its children,
/// so they come in one order, but may overtake other notes.
struct Store {
  uint64_t session = 0;
  uint64_t step = 0;
  uint64_t job = 0;
};

struct RunMaintenance {
  uint64_t job = 0;
  MaintenanceJob::Kind kind = MaintenanceJob::Kind::inspect;
};

/// The session's oldest step is stored, or journalled as a gap.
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

struct Exit {
  int status = 0;
};

// ---- Either way ----

/// No layer may delay the steps before `end`. Stager 0 passes it on to all.
struct Hurry {
  uint64_t session = 0;
  uint64_t end = 0;
  bool is_final =
      false;  ///< The session has failed, so a rank that has not come is not waited for.
  bool is_passed_on = false;
};

/// Store the steps that are whole, and end.
struct Halt {
  bool has_failed = false;
};
/// The ranks that hold sessions up. Each stager tells stager 0 of its own, and stager 0 tells all
/// of everyone's, whenever that changes.
struct Overdue {
  std::map<uint64_t, std::string> by_session;  ///< Such as "rank 3 to end step 7".
};

using Note = std::variant<Join, Began, Fenced, Counted, StepCooked, Answered, Leave,
                          OperatorSchedule, Rescheduled, FeaturesReady, Asked, Tuned, Place, Store,
                          RunMaintenance, Settled, End, Exit, Hurry, Halt, Overdue>;

std::string encode(const Note& note);
Note decode(std::string_view bytes);

}  // namespace jitstager::stager::note
