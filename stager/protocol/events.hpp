// All that can happen to a stager's protocol. Most events are the result of an action in
// actions.hpp, and have a `failure` that says why if that could not be carried out.
#pragma once

#include "stager/protocol/peer_messages.hpp"
#include "stager/protocol/progress_monitor.hpp"
#include "stager/run/operator_history.hpp"
#include "stager/run/proposal.hpp"
#include "stager/scheduler/scheduler.hpp"

namespace jitstager::stager {

/// Names one connection of a tap. A tap that comes back has a new one.
using ConnectionId = uint64_t;

/// Why a client's command was not carried out.
struct Refusal {
  std::string reason;
  bool is_users_mistake = false;
};

namespace event {

/// Time has passed. The driver sends one after every batch of other events, and at least once a
/// heartbeat.
struct Tick {
  JobState job;             ///< As the watchdog sees it.
  bool is_busy = false;     ///< Some block or step is being worked on here.
  bool is_storing = false;  ///< Something is being written to the run's directory.
  bool has_late_subscribers = false;
};

struct TapConnected {
  ConnectionId connection = 0;
  wire::Hello hello;
  bool is_mapped = false;  ///< This stager can map the tap's memory.
};

struct FromTap {
  ConnectionId connection = 0;
  wire::Message message;
};

struct TapLost {
  ConnectionId connection = 0;
  std::string reason;
};

struct FromStager {
  peer::Envelope envelope;
};

/// A signal or a client has asked the run to end, or the launcher or the upstream run has ended.
struct HaltWanted {
  bool has_failed = false;
};

// ---- Results of work on this stager's blocks ----

struct Pulled {
  Grant grant;
  std::string failure;
};

/// Where the summarised values of the records that a tap has cooked can be counted.
enum class TapValues : uint8_t { none, only_at_tap, also_mapped };

struct Cooked {
  uint64_t session = 0;
  uint64_t step = 0;
  uint32_t rank = 0;
  std::optional<StepMetadata>
      metadata;                 ///< Nothing if the block needs features that it was not given.
  bool has_own_values = false;  ///< Some of its records were summarised here.
  TapValues tap_values = TapValues::none;
  std::string failure;
};

struct ValuesCounted {
  uint64_t session = 0;
  features::RangeCountsList counts;
};

struct BlockWritten {
  uint64_t session = 0;
  uint64_t step = 0;
  uint32_t rank = 0;
};

// ---- Only at stager 0 ----

struct ResumePointFound {
  std::string stream;
  uint32_t ranks = 0;
  ResumePoint start;
  wire::History versions;
  bool awaits_rewind = false;  ///< --rewind needs the first step's timestep.
};

struct FeaturesRecalled {
  uint64_t session = 0;
  features::FeatureSet features;
  std::string failure;
};

struct FeaturesReduced {
  uint64_t session = 0;
  features::RangeQueries queries;  ///< If there are any, they must be answered first.
  StepFeatures features;
  std::string failure;
};

struct Reserved {
  uint64_t session = 0;
  std::optional<Reservation> reservation;  ///< Nothing if subscribers need the step whole.
  std::string failure;
};

struct Stored {
  uint64_t session = 0;
  bool is_gap = false;
  std::string failure;
};

/// This and the next are clients' commands, which the driver numbers from 1.
struct ChangeWanted {
  uint64_t command = 0;
  Change change;
};

struct MaintenanceWanted {
  uint64_t command = 0;
  MaintenanceJob work;
};

struct PlacementWanted {
  std::vector<std::string> streams;  ///< "" stands for those that have yet to open.
  Adjustment adjustment;
};

/// The user asks something of the simulation that writes these streams.
struct RequestWanted {
  std::vector<std::string> streams;
  wire::SimulationRequests requests;
};

/// The user fires the trigger of these streams.
struct TriggerWanted {
  std::vector<std::string> streams;
};

struct ChangeVetted {
  Proposal proposal;
  std::optional<Refusal> refusal;
};

struct ChangeBooked {
  Booking booking;
  std::optional<Refusal> refusal;
};

struct RunClosed {
  int status = 0;
};

}  // namespace event

using Event = std::variant<event::Tick, event::TapConnected, event::FromTap, event::TapLost,
                           event::FromStager, event::HaltWanted, event::Pulled, event::Cooked,
                           event::ValuesCounted, event::BlockWritten, event::ResumePointFound,
                           event::FeaturesRecalled, event::FeaturesReduced, event::Reserved,
                           event::Stored, event::ChangeWanted, event::MaintenanceWanted,
                           event::PlacementWanted, event::RequestWanted, event::TriggerWanted,
                           event::ChangeVetted, event::ChangeBooked, event::RunClosed>;

}  // namespace jitstager::stager
