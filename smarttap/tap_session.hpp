// The tap's half of the protocol: when to look for stagers, and what to offer, spill, free and give
// up on. It is pure. ProgressThread gives it events and the time, and carries its actions out in
// order. Steps are counted here from the tap's first.
#pragma once

#include <cmath>
#include <optional>
#include <set>
#include <string>
#include <variant>
#include <vector>

#include "formats/wire/messages/messages.hpp"

namespace jitstager::tap {

struct Identity {
  std::string stream;
  uint32_t rank = 0;
  uint32_t ranks = 1;
  uint64_t tap = 0;  ///< These two are as in wire::Frame.
  uint64_t job = 0;
};

namespace event {

/// The first event. It has the run's contact file, if there is one yet.
struct Opened {
  std::optional<wire::Contact> contact;
};
/// Comes before each wait for messages, and says what blocks the tap has.
struct Tick {
  uint64_t end = 0;  ///< The step after the newest.
  bool has_blocks_in_memory = false;
  bool has_files = false;
  /// Blocks in memory that a stager cannot pull, or that are beyond the tap's budget.
  std::vector<uint64_t> unfit_to_offer;
  bool is_closing = false;
  bool is_pressed = false;  ///< The simulation waits for memory, or for a flush.
};
/// A new block is cooked, and need not be offered before its trigger has decided on its step.
struct AwaitsTrigger {
  uint64_t step = 0;
};
/// Comes after each wait for messages.
struct Listened {
  struct Link {
    std::string name;
    double last_heard = 0;
    bool has_failed = false;
    std::string fabric_error;  ///< A clause to append to a message.
  };
  std::optional<Link> link;
  /// Since when the simulation has waited without a block being freed, if it waits.
  std::optional<double> waiting_since;
  double patience = HUGE_VAL;  ///< Replaces the launch's timeout if it is shorter.
};
struct ContactRead {
  std::optional<wire::Contact> contact;
  std::string failure;
};
struct RunInspected {
  std::string run_id;  ///< It changes when the run is overwritten. Empty if it cannot be read.
  std::optional<uint64_t> first_unused_step;
};
struct FirstStepChosen {
  uint64_t first_unused_step = 0;
};
/// An action could not be carried out.
struct Failed {
  std::string cause;
};

}  // namespace event

namespace action {

// Each of these three must be answered before any other event is given.
struct ReadContact {};
struct InspectRun {
  wire::TapSettings settings;  ///< They name the spill directory to look in.
  bool wants_first_unused_step = false;
};
struct ChooseFirstStep {};

struct Configure {
  wire::TapSettings settings;
  bool has_stagers = true;
};
/// For a launch without stagers, whose contact file has the operators.
struct FollowFixedSchedule {
  wire::OperatorSchedule operator_schedule;
};
/// Replaces the link, if there is one.
struct Connect {
  wire::Contact contact;
  wire::Hello hello;
};
/// The stagers have admitted the tap, and know nothing of its earlier requests.
struct StartOver {};
struct Disconnect {
  bool was_admitted = false;
};
/// Another run has the directory now, so spill files must be kept apart from that run's.
struct LeaveReplacedRun {};
struct Offer {
  uint64_t step = 0;
  bool is_mapped = false;
  bool is_quiet = false;  ///< Its records are left out.
};
/// Sends wire::Held for a cooked block.
struct ReportHeld {
  uint64_t step = 0;
};
struct SendEnded {
  uint64_t end = 0;
};
struct SendClose {};
/// Moves those of the blocks that are in memory to files. A `reason` is for a warning to the user.
struct Spill {
  wire::StepRange steps;
  std::string reason;
};
/// Frees the blocks and removes their files.
struct ForgetStored {
  wire::StepRange steps;
};
/// Frees the blocks before `end`, and leaves their files for `recover`.
struct Settle {
  uint64_t end = 0;
};
/// The stream has gone on without this many of the tap's steps.
struct WarnOfPassedOver {
  uint64_t steps = 0;
};
struct Stop {};

}  // namespace action

using Action =
    std::variant<action::ReadContact, action::InspectRun, action::ChooseFirstStep,
                 action::Configure, action::FollowFixedSchedule, action::Connect, action::StartOver,
                 action::Disconnect, action::LeaveReplacedRun, action::Offer, action::ReportHeld,
                 action::SendEnded, action::SendClose, action::Spill, action::ForgetStored,
                 action::Settle, action::WarnOfPassedOver, action::Stop>;

class TapSession {
 public:
  enum class Mode : uint8_t { searching, connected, spilling, discarding };

  /// `out` is the run's directory, for messages.
  TapSession(Identity identity, std::string out, uint64_t most_offers)
      : identity_(std::move(identity)), out_(std::move(out)), most_offers_(most_offers) {}

  /// Takes an event, or a stager's OperatorSchedule, Decision, Release, Heartbeat or Dismiss.
  template <class Event>
  std::vector<Action> handle(const Event& event, double now) {
    actions_.clear();
    now_ = now;
    on(event);
    return std::move(actions_);
  }

  Mode mode() const { return mode_; }
  bool has_no_stagers() const { return has_no_stagers_; }
  /// The stream's number for the tap's first step, once that is known.
  std::optional<uint64_t> first_step() const { return first_step_; }
  /// Whether the tap chose that number itself, having met no stagers.
  bool opens_alone() const { return opens_alone_; }
  /// What the simulation must do just now if the tap's memory is full.
  wire::WhenFull when_full() const { return when_full_; }
  double last_progress() const { return last_progress_; }
  /// The longest that the driver may wait for messages before the next Tick.
  double longest_wait() const;
  /// For a tap that cannot use the fabric. It must be followed by Failed.
  void stop_searching() { next_search_ = HUGE_VAL; }

 private:
  void on(const event::Opened& opened);
  void on(const event::Tick& tick);
  void on(const event::Listened& listened);
  void on(const event::ContactRead& read);
  void on(const event::RunInspected& run);
  void on(const event::FirstStepChosen& chosen);
  void on(const event::Failed& failed) { give_up(failed.cause); }
  void on(const wire::OperatorSchedule& operator_schedule);
  void on(const event::AwaitsTrigger& block) { awaiting_trigger_.insert(block.step); }
  void on(const wire::Decision& decision) {
    is_quiet_[decision.step - first_step_.value()] = decision.is_quiet;
  }
  void on(const wire::Release& release);
  void on(const wire::Heartbeat& heartbeat);
  void on(const wire::Dismiss& dismissal) { give_up(dismissal.reason); }

  void advance();
  void offer();
  /// Whether the step may have to wait for later ones, which its buffer must then not hold up.
  bool waits_for_later_steps(uint64_t step) const;
  void search();
  void stop_unless_stagers_are_untried();
  void configure(const wire::Contact& contact);
  void run_without_stagers(uint64_t first_unused_step);
  void number_steps_alone(uint64_t first_step);
  void settle(uint64_t end);
  void give_up(const std::string& reason);
  double timeout() const { return std::min(settings_.timeout, patience_); }

  const Identity identity_;
  const std::string out_;
  const uint64_t most_offers_;
  std::vector<Action> actions_;
  double now_ = 0;
  event::Tick tick_;  ///< The latest.

  Mode mode_ = Mode::searching;
  bool has_no_stagers_ = false;  ///< The launcher runs none, and has itself vetted the snippet.
  wire::TapSettings settings_;
  double patience_ = HUGE_VAL;
  wire::WhenFull when_full_ = wire::WhenFull::wait;
  std::string reason_for_spilling_;  ///< Until the first spill has told the user.

  std::optional<uint64_t> first_step_;
  bool opens_alone_ = false;
  uint64_t oldest_ = 0;  ///< The oldest step that is not settled.
  uint64_t next_offer_ = 0;
  uint64_t next_report_ = 0;  ///< The held blocks before this step have been reported.
  bool has_sent_end_ = false;
  std::set<uint64_t> awaiting_trigger_;
  std::map<uint64_t, bool> is_quiet_;  ///< The decisions of the present stagers.
  wire::History versions_;
  bool is_mapped_ = false;
  double last_progress_ = 0;
  std::string waiting_for_;  ///< Who holds the stagers up, by their last heartbeat.

  double next_search_ = 0;
  std::optional<double> searching_since_;
  wire::Contact contact_;                ///< The latest that was worth trying.
  std::optional<std::string> link_key_;  ///< That of the stagers to which there is a link.
  bool link_has_failed_ = false;
  std::string linked_run_id_;
  std::optional<std::string> admitted_run_id_;  ///< Set once any stagers have admitted the tap.
  std::string failed_key_;                      ///< That of the stagers last given up on.
  double retry_at_ = 0;                         ///< When to try those same ones again.
  int failures_ = 0;
};

}  // namespace jitstager::tap
