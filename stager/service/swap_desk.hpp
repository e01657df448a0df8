// Takes changes of operator, one at a time, through vetting, agreement and the journal.
// It lives on stager 0.
#pragma once

#include <deque>

#include "stager/control/swap_round.hpp"
#include "stager/run/proposal.hpp"
#include "stager/service/coordinator.hpp"

namespace jitstager::stager {

/// A command on its way from a connection's thread to the main one.
struct Command {
  std::string name;
  Json arguments;
  /// An exception set here becomes the client's.
  std::promise<Json> answer;
};

class SwapCoordinator {
 public:
  SwapCoordinator(Station& station, RunState& run_state, Coordinator& coordinator)
      : station_(station), run_state_(run_state), coordinator_(coordinator) {}

  void submit(std::shared_ptr<Command> command) { queue_.push_back(std::move(command)); }
  void hear(uint32_t from, const note::Fenced& fenced);
  void advance();
  bool is_busy() const { return !queue_.empty(); }

 private:
  enum class Phase { idle, vetting, fencing, journalling };

  struct Target {
    wire::Version version;
    std::optional<uint64_t> session;
    std::optional<SwapRound> round;
  };

  void vet();
  void fence(const Proposal& proposal);
  void journal();
  void finish(const std::exception_ptr& refusal);

  Station& station_;
  RunState& run_state_;
  Coordinator& coordinator_;
  std::deque<std::shared_ptr<Command>> queue_;  ///< The first is the one in hand.
  Phase phase_ = Phase::idle;
  uint64_t last_swap_ = 0;
  Change change_;
  ChangeResult result_;
  std::map<std::string, Target> targets_;
  /// For each stream, a step that its taps are known to have come to.
  std::map<std::string, uint64_t> fences_;
};

}  // namespace jitstager::stager
