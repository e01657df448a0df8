// All the decisions of one stager. It takes an event and the time, and returns actions. Nothing in
// this folder has a thread, clock, socket, file or MPI call, so the same code runs under the real
// driver in stager/service and under the simulator in tests/simulator.
//
// This class passes each event to its session, admits taps, and sends the heartbeats.
#pragma once

#include "stager/protocol/leader.hpp"
#include "stager/protocol/shard_session.hpp"
#include "stager/protocol/subtree_reports.hpp"

namespace jitstager::stager {

class StagerProtocol {
 public:
  StagerProtocol(const Launch& launch, uint32_t rank, uint32_t stagers, double now);

  std::vector<Action> handle(Event event, double now);

  Scheduler& scheduler() { return scheduler_; }
  /// Whether time alone may let another pull start.
  bool is_delaying_pulls() const { return scheduler_.is_delaying(); }
  bool is_halting() const { return is_halting_; }
  /// The next three are for `status`, at stager 0.
  const Leader& leader() const { return *leader_; }
  StepState oldest_step(uint64_t session) const;
  /// A sentence that names a stager which has been silent for the timeout; empty if there is none.
  const std::string& silence() const { return silence_; }

 private:
  struct Admitted {
    uint64_t session;
    uint32_t rank;
  };

  void on(const event::Tick& tick);
  void on(event::TapConnected& tap);
  void on(event::FromTap& from);
  void on(const event::TapLost& lost);
  void on(const event::FromStager& from);
  void on(const event::HaltWanted& wanted);
  void on(const event::Pulled& pulled);
  void on(const event::MaintenanceWanted& wanted);
  void on(const event::RunClosed& closed);
  /// Passes any other event to the session or the part of stager 0 that takes it.
  template <class Other>
  void on(const Other& event);

  void hear(uint32_t stager, const peer::Open& open);
  void hear(uint32_t stager, const peer::Store& store);
  void hear(uint32_t stager, const peer::RunMaintenance& maintenance);
  void hear(uint32_t stager, const peer::Hurry& hurry);
  void hear(uint32_t stager, const peer::End& end);
  void hear(uint32_t stager, const peer::Halt& halt);
  template <class Other>
  void hear(uint32_t stager, const Other& message);

  /// Returns whether there were any.
  bool hear_own_messages();
  void advance();
  /// Returns false if the tap must wait.
  bool try_to_admit(const event::TapConnected& tap);
  void beat(const event::Tick& tick);
  void share_oldest_steps();
  JobLimits limits(bool is_busy) const;

  const Launch& launch_;
  Outbox out_;
  double now_;
  Scheduler scheduler_;
  std::optional<Leader> leader_;
  std::map<uint64_t, ShardSession> shards_;
  std::map<uint64_t, SubtreeReports> subtrees_;          ///< By session. Stager 0 has none.
  std::map<ConnectionId, event::TapConnected> waiting_;  ///< Taps that have yet to be admitted.
  std::map<ConnectionId, Admitted> admitted_;
  std::set<std::string> joining_;               ///< Streams that stager 0 has been asked to open.
  std::map<std::string, uint64_t> last_ended_;  ///< Each stream's last session.
  std::map<uint32_t, peer::OldestSteps> oldest_steps_;  ///< By the other stager that has said so.
  peer::OldestSteps oldest_steps_sent_;
  std::string silence_;
  double next_beat_ = 0;
  bool is_halting_ = false;
};

}  // namespace jitstager::stager
