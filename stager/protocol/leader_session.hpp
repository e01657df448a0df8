// Stager 0's part of one session. It takes the steps in order: once every stager has cooked the
// oldest, it has that step's features found, starts the job that stores it, and then tells all that
// it is settled. Under a trigger, a step may have to wait for the features of later ones.
#pragma once

#include "stager/protocol/feature_coordinator.hpp"

namespace jitstager::stager {

class LeaderSession {
 public:
  /// Opens the session at every stager.
  LeaderSession(uint64_t id, const event::ResumePointFound& opening, const Launch& launch,
                const PlacementSetting& setting, Outbox& out);

  uint64_t id() const { return id_; }
  const std::string& stream() const { return stream_; }
  uint32_t ranks() const { return ranks_; }
  /// The step after the latest that is known to have been started.
  uint64_t frontier() const;
  size_t queued_steps() const { return cooked_.size(); }
  /// The oldest step's state, as far as stager 0's own work on it goes.
  StepState oldest_step() const;
  /// Whether taps have been sent away, and so may spill with the operators that they have.
  bool is_cut_off() const { return is_halting_ || !failure_.empty() || follows_cut_off_; }
  /// The last session's taps were sent away. They count as spilling until every rank offers a step.
  void note_earlier_cut_off() { follows_cut_off_ = true; }
  /// Whether it has lost a tap, and the launch says to wait for the stream to open again.
  bool expects_restart() const { return expects_restart_; }
  FeatureCoordinator& features() { return features_; }
  const FeatureCoordinator& features() const { return features_; }

  void hear(uint32_t stager, const peer::Began& began);
  void hear(uint32_t stager, const peer::StepOffered& offered);
  void hear(uint32_t stager, const peer::StepCooked& cooked);
  void hear(uint32_t stager, const peer::RangesCounted& counted);
  void hear(uint32_t stager, const peer::Hurry& hurry);
  void hear(uint32_t stager, const peer::Leave& leave);

  void on(const event::FeaturesRecalled& recalled, double now);
  void on(const event::FeaturesReduced& reduced, double now);
  void on(const event::Reserved& reserved, double now);
  void on(const event::Stored& stored, double now);

  void add_version(const wire::Version& version);
  /// Sends the operators to the taps, and with a non-zero `swap` asks for their fences.
  void send_operators(uint64_t swap);
  /// From the next send_operators() on, the taps are to send this step raw.
  void ask_for_raw(uint64_t step) { raw_steps_.push_back(step); }
  /// Adds to what the simulation is asked. Even after a stop, the session goes on until its taps
  /// close.
  void request(const wire::SimulationRequests& more);
  bool is_asked_to_stop() const { return requests_.stop; }
  /// Whether a version that has awaited its timestep has begun at this step or a later one.
  bool has_begun_awaited(uint64_t step) const { return step < after_begun_; }
  uint64_t next_step() const { return next_step_; }
  /// That of the latest step that some stager has cooked.
  std::optional<int64_t> last_timestep() const { return last_timestep_; }
  bool may_have_trigger() const {
    return version_at(versions_, next_features_).op.may_have_trigger();
  }
  void fire_by_hand() { is_fired_by_hand_ = true; }
  void halt() { is_halting_ = true; }
  /// Starts whatever can start now. Returns false once the session has ended.
  bool advance(double now);

 private:
  void reserve_early();
  /// Joins the stagers' metadata of a step.
  void gather(uint64_t step, StoreRequest& request) const;
  void find_features(double now);
  void take_decisions();
  void store_if_ready();
  void fail(const std::string& cause);
  void end();

  const Launch& launch_;
  Outbox& out_;
  uint64_t id_;
  std::string stream_;
  uint32_t ranks_;
  size_t stagers_with_taps_;
  size_t reporters_;
  wire::History versions_;
  bool is_fenced_ = false;
  uint64_t after_begun_ = 0;
  uint64_t hurried_ = 0;  ///< All stagers know that the steps before this may not be delayed.
  std::vector<uint64_t> raw_steps_;
  std::optional<int64_t> last_timestep_;

  uint64_t next_step_;                           ///< The oldest that is not settled.
  uint64_t next_features_;                       ///< The oldest whose features are not found.
  uint64_t next_decision_;                       ///< The oldest that may still be quiet or not.
  uint64_t end_ = UINT64_MAX;                    ///< No step from here on can be whole.
  std::map<uint64_t, int64_t> begun_after_end_;  ///< Their timesteps.
  std::string failure_;
  bool expects_restart_ = false;
  bool follows_cut_off_ = false;
  bool is_halting_ = false;
  wire::SimulationRequests requests_;
  std::set<uint32_t> halted_stagers_;

  std::map<uint64_t, std::map<uint32_t, peer::StepCooked>> cooked_;  ///< By step and sender.
  /// The reports so far on each step, joined. They stay if it may be written as it is pulled.
  std::map<uint64_t, peer::StepOffered> offered_;

  // The work on the oldest step.
  std::map<uint32_t, uint64_t>
      early_rows_;  ///< Each stager's first row, while its file is laid out.
  std::optional<Reservation> early_;
  std::shared_ptr<StoreRequest> request_;  ///< For the step whose features are being found.
  std::map<uint64_t, std::shared_ptr<StoreRequest>>
      found_;  ///< The steps that have theirs, until they are stored.
  TriggerWindows windows_;
  bool is_fired_by_hand_ = false;
  double reduction_began_ = 0;
  bool is_writing_ = false;  ///< Its file is being laid out or stored, so the session cannot end.

  FeatureCoordinator features_;
};

}  // namespace jitstager::stager
