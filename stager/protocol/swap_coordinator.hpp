// Takes changes of operator, one at a time, through three phases: the new versions are compiled,
// every tap names the first step that it has not begun, and the versions are journalled from the
// latest of those steps on. It runs on stager 0.
#pragma once

#include "stager/protocol/leader_session.hpp"
#include "stager/protocol/swap_round.hpp"

namespace jitstager::stager {

/// What stager 0 knows of the run's streams.
struct Streams {
  std::map<std::string, LeaderSession> open;
  std::set<std::string> opening;  ///< Their resume points are being looked up.
  std::set<std::string> cut_off;  ///< Their taps were sent away, and may be spilling.
  uint64_t last_session = 0;
};

class SwapCoordinator {
 public:
  SwapCoordinator(const Launch& launch, Streams& streams, Outbox& out)
      : launch_(launch), streams_(streams), out_(out) {}

  bool is_busy() const { return !queue_.empty(); }
  /// While this holds, no session may open, as its taps would not be asked for a fence.
  bool holds_streams() const { return phase_ == Phase::fencing || phase_ == Phase::booking; }

  void submit(event::ChangeWanted command) { queue_.push_back(std::move(command)); }
  void on(const event::ChangeVetted& vetted);
  void hear(uint32_t stager, const peer::Fenced& fenced);
  void on(const event::ChangeBooked& booked);
  void advance(double now);

 private:
  enum class Phase : uint8_t { idle, vetting, vetted, fencing, booking };
  struct Round {
    uint64_t session;
    SwapRound fences;
  };

  void vet();
  void ask_for_fences(double now);
  void book_if_agreed(double now);
  void finish(decltype(action::AnswerCommand::answer) answer);
  /// Why the vetted change cannot be made or tried on the streams as they are now.
  std::optional<Refusal> objection() const;

  const Launch& launch_;
  Streams& streams_;
  Outbox& out_;
  std::deque<event::ChangeWanted> queue_;  ///< The first is the one in hand.
  Phase phase_ = Phase::idle;
  uint64_t last_swap_ = 0;
  Proposal proposal_;
  std::map<std::string, uint64_t> settled_at_vetting_;  ///< By stream, the first step that was not.
  std::map<std::string, Round> rounds_;                 ///< Of the open streams that it changes.
  /// For each stream, a step that its taps are known to have come to.
  std::map<std::string, uint64_t> last_fences_;
};

}  // namespace jitstager::stager
