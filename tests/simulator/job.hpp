// One launch of the stagers, as an MPI job.
#pragma once

#include <deque>

#include "tests/simulator/fake_service.hpp"
#include "tests/simulator/model_run_state.hpp"

namespace jitstager::simulator {

class Job {
 public:
  /// Takes the run's directory over, and writes the contact file.
  Job(Context context, uint32_t stagers, const wire::Operator& op);

  uint32_t size() const { return stagers_.size(); }
  FakeService& at(uint32_t rank) { return stagers_.at(rank); }
  ModelRunState& run_state() { return run_state_; }
  bool is_over() const;

  Link& connect(ModelTap& tap, uint32_t rank, uint32_t ranks);
  /// Runs `deliver` at stager `to`.
  void send(uint32_t from, uint32_t to, World::Task deliver);
  void count_message(uint32_t from, uint32_t to) {
    messages_at_leader_ += from == 0 || to == 0 ? 1 : 0;
  }
  uint64_t messages_at_leader() const { return messages_at_leader_; }
  /// Kills one stager now, and the others a little later, as MPI does.
  void abort(uint32_t rank);
  /// Sends every stager the signal that asks it to stop.
  void interrupt();

 private:
  Context context_;
  Process mpi_{"mpirun"};
  Process recovery_{"run state"};
  ModelRunState run_state_;
  std::deque<FakeService> stagers_;
  std::vector<Route> routes_;
  std::deque<Link> links_;
  uint64_t messages_at_leader_ = 0;
};

}  // namespace jitstager::simulator
