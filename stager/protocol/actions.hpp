// All that a stager's protocol can ask its driver to do. The driver carries actions out in order,
// and holds the blocks' values, which the protocol knows only by session, step and rank.
#pragma once

#include <deque>

#include "stager/protocol/events.hpp"

namespace jitstager::stager {
namespace action {

struct ToTap {
  ConnectionId connection = 0;
  wire::Message message;  ///< After a Dismiss, nothing more is sent or heard on the connection.
};

/// The protocol will not mention the connection again, so the tap's memory may be let go.
struct ForgetTap {
  ConnectionId connection = 0;
};

struct ToStager {
  uint32_t stager = 0;  ///< The next on the envelope's way.
  peer::Envelope envelope;
};

struct Report {
  std::string text;
  bool is_failure = false;  ///< It makes the run's exit status 1. Only stager 0 reports failures.
};

struct SetLimits {
  JobLimits limits;
};

struct Reschedule {
  Schedule schedule;
};

struct Exit {
  int status = 0;
};

// ---- Work on this stager's blocks ----

struct OpenShard {
  uint64_t session = 0;
  std::string stream;
  uint64_t first_step = 0;
};

/// Compiles a plan that a tap wants to compile, and answers the tap.
struct VetForTap {
  ConnectionId connection = 0;
  std::string stream;
  wire::VetRequest request;
};

/// Gives Pulled, unless the tap is lost before a read over the fabric ends.
struct Pull {
  ConnectionId connection = 0;
  Grant grant;                       ///< Its `stream` is the session.
  std::optional<wire::Frame> frame;  ///< With the block's first grant.
};

/// Gives Cooked. The raw block is kept for as long as it may have to be cooked again.
struct Cook {
  uint64_t session = 0;
  uint64_t step = 0;
  uint32_t rank = 0;
  wire::Version version;
  features::FeaturesPointer features;  ///< Null if the step's have not come.
  bool keeps_raw = false;              ///< A client will fetch a copy of the raw block.
};

/// Sends a tap the remembered values of its ids, in so far as it does not have them.
struct SendRemembered {
  ConnectionId connection = 0;
  uint64_t step = 0;
  features::SortedIds ids;
  std::shared_ptr<const features::RememberedTable> table;  ///< Null if nothing is remembered yet.
};

/// Gives ValuesCounted.
struct CountValues {
  uint64_t session = 0;
  uint64_t step = 0;
  uint32_t rank = 0;
  features::RangeQueries queries;
  bool of_tap = false;  ///< Count the values that the tap has summarised, and not our own.
};

/// Gathers the cooked blocks' writes to arrays, from which reads can then be served.
struct QueueWrites {
  uint64_t session = 0;
  uint64_t step = 0;
  uint32_t ranks = 0;
  bool is_readable = false;
  std::vector<grid::Array> arrays;
  wire::StepInfo info;  ///< Only if there are arrays.
};

/// Writes a block into a file that was laid out beforehand, and frees it. Gives BlockWritten.
struct WriteBlock {
  uint64_t session = 0;
  uint64_t step = 0;
  uint32_t rank = 0;
  std::optional<Reservation> reservation;  ///< Nothing if the block is only to be freed.
  uint64_t first_row = 0;
};

/// Takes this stager's part in a collective job. At stager 0, storing gives Stored, and maintenance
/// answers its command.
using Store = peer::Store;
using RunMaintenance = peer::RunMaintenance;

struct FreeStep {
  uint64_t session = 0;
  uint64_t step = 0;
};

struct CloseShard {
  uint64_t session = 0;
};

// ---- Only at stager 0 ----

/// Gives ResumePointFound.
struct FindResumePoint {
  wire::Hello hello;
  bool is_first_session = false;  ///< Of the stream in this launch.
  bool is_awaited = false;        ///< The stream's last session has lost a tap.
};

/// Recovers earlier steps and rewinds, if need be, and then reads the features that the stored
/// steps leave for `step`. Gives FeaturesRecalled.
struct RecallFeatures {
  uint64_t session = 0;
  std::string stream;
  uint64_t step = 0;
  bool recovers = false;
  std::optional<int64_t> rewind_to;
};

/// This and the next give FeaturesReduced.
struct ReduceFeatures {
  uint64_t session = 0;
  std::shared_ptr<const StoreRequest> step;
  wire::Version version;
  features::FeaturesPointer used;
};

struct RefineFeatures {
  uint64_t session = 0;
  features::RangeCountsList counts;
};

/// Lays a step's file out before its blocks are pulled. Gives Reserved.
struct Reserve {
  uint64_t session = 0;
  StepMetadata rows;
};

/// Tells subscribers that each step before `end` has its file, or never will.
struct PublishSettled {
  std::string stream;
  uint64_t end = 0;
};

/// Journals the steps that a session has left unstored, after its other jobs.
struct CloseSession {
  uint64_t session = 0;
  std::vector<files::Gap> gaps;
};

/// Works out and compiles the new versions. Gives ChangeVetted.
struct VetChange {
  Change change;
  std::map<std::string, uint64_t> next_steps;  ///< By stream, a step that its taps have come to.
  std::map<std::string, uint32_t> ranks;       ///< Of the streams that are open.
};

/// Gives the versions their first steps, and journals them. Gives ChangeBooked.
struct BookChange {
  std::map<std::string, wire::Version> versions;
  std::map<std::string, uint64_t> fences;  ///< Of the streams that are open.
  std::optional<uint64_t> at_step;
};

struct AnswerCommand {
  uint64_t command = 0;
  std::variant<ChangeResult, TrialResult, Refusal> answer;
};

/// Withdraws the contact file, and works out the exit status. Gives RunClosed.
struct CloseRun {
  bool has_failed = false;
};

}  // namespace action

using Action = std::variant<
    action::ToTap, action::ForgetTap, action::ToStager, action::Report, action::SetLimits,
    action::Reschedule, action::Exit, action::OpenShard, action::VetForTap, action::Pull,
    action::Cook, action::SendRemembered, action::CountValues, action::QueueWrites,
    action::WriteBlock, action::Store, action::RunMaintenance, action::FreeStep, action::CloseShard,
    action::FindResumePoint, action::RecallFeatures, action::ReduceFeatures, action::RefineFeatures,
    action::Reserve, action::PublishSettled, action::CloseSession, action::VetChange,
    action::BookChange, action::AnswerCommand, action::CloseRun>;

/// Collects the actions of one stager's protocol classes while they handle an event.
struct Outbox {
  uint32_t rank = 0;
  uint32_t stagers = 1;
  std::vector<Action> actions;
  std::deque<peer::Message> to_self;  ///< These are handled before the actions are returned.
  uint64_t last_job = 0;              ///< Stager 0 numbers the collective jobs.

  void add(Action action) { actions.push_back(std::move(action)); }
  void to_tap(ConnectionId connection, wire::Message message) {
    add(action::ToTap{connection, std::move(message)});
  }
  void to_stager(uint32_t stager, peer::Message message) {
    if (stager == rank) {
      to_self.push_back(std::move(message));
    } else {
      pass_on({rank, stager, std::move(message)});
    }
  }
  /// Sends this stager's report on a step, which is first joined with those of its children.
  void report(peer::Message message) { to_self.push_back(std::move(message)); }
  /// Only stager 0 calls it.
  void to_all(const peer::Message& message) {
    to_self.push_back(message);
    pass_on({rank, peer::Envelope::everyone, message});
  }
  /// One end of each way is stager 0, or else the ends are neighbours in the tree.
  void pass_on(peer::Envelope envelope) {
    if (envelope.to < rank) return add(action::ToStager{parent_of(rank), std::move(envelope)});
    const std::vector<uint32_t> children = children_of(rank, stagers);
    if (envelope.to != peer::Envelope::everyone) {
      const uint32_t child = *std::prev(std::ranges::upper_bound(children, envelope.to));
      return add(action::ToStager{child, std::move(envelope)});
    }
    for (const uint32_t child : children) add(action::ToStager{child, envelope});
  }
};

}  // namespace jitstager::stager
