// The taps that one stager has of a session: which are connected, what operators they have been
// sent, and how they have answered a swap.
#pragma once

#include "stager/protocol/actions.hpp"
#include "stager/protocol/swap_round.hpp"

namespace jitstager::stager {

class TapTable {
 public:
  struct Tap {
    ConnectionId connection = 0;
    uint64_t id = 0;  ///< The tap's own, which it keeps from one connection to the next.
    bool is_mapped = false;
    uint64_t next_step = 0;  ///< The first that it has not offered.
    bool is_lost = false;
  };

  TapTable(const peer::Open& session, Outbox& out);

  const peer::Open& session() const { return session_; }
  bool is_swapping() const { return swap_ != 0; }
  uint32_t first_rank() const { return first_rank_; }
  /// How many ranks belong to this stager, whether or not they have connected.
  uint32_t size() const { return size_; }
  const std::map<uint32_t, Tap>& connected() const { return taps_; }
  Tap& at(uint32_t rank) { return taps_.at(rank); }
  /// The lowest rank that has not connected.
  std::optional<uint32_t> first_absent() const;

  /// Why the tap cannot be part of this session; empty if it can.
  std::string objection_to(const wire::Hello& hello) const;
  /// Adds the tap, and sends it the operators.
  void add(const event::TapConnected& tap);
  void send_to_all(const wire::Message& message);

  /// If these start a swap, the taps have until `deadline` to answer.
  void change_operators(const peer::NewOperators& operators, double deadline);
  /// Begins the versions that have awaited the step's timestep.
  void note_step(uint64_t step, int64_t timestep) {
    begin_awaited(session_.versions, step, timestep);
  }
  bool is_sent_raw(uint64_t step) const { return std::ranges::count(raw_steps_, step) > 0; }
  void hear(uint32_t rank, const wire::Fence& fence);
  /// Tells stager 0 once every tap has answered a swap, or one has not in time.
  void report_fence(double now, double timeout);

 private:
  void send_operators(const Tap& tap);

  Outbox& out_;
  peer::Open session_;
  uint64_t swap_ = 0;
  std::vector<uint64_t> raw_steps_;
  uint32_t first_rank_;
  uint32_t size_;
  std::map<uint32_t, Tap> taps_;
  std::optional<SwapRound> round_;
};

}  // namespace jitstager::stager
