// The taps that one stager has of a session: who is seated, what their orders are, and their
// answers to a swap.
#pragma once

#include "stager/control/swap_round.hpp"
#include "stager/service/station.hpp"

namespace jitstager::stager {

class TapTable {
 public:
  struct Seat {
    TapId tap = 0;
    std::optional<posix::File> memory;  ///< If the stager can map it.
    uint64_t next_step = 0;
    bool is_lost = false;
    uint64_t id = 0;  ///< The tap's own, which it keeps from one connection to the next.
  };

  TapTable(Station& station, const note::OperatorSchedule& operator_schedule);

  const note::OperatorSchedule& operator_schedule() const { return operator_schedule_; }
  uint32_t first_rank() const { return first_rank_; }
  /// Of the ranks that belong here, seated or not.
  uint32_t size() const { return size_; }
  const std::map<uint32_t, Seat>& seats() const { return seats_; }
  Seat& at(uint32_t rank) { return seats_.at(rank); }
  /// The lowest rank that has no seat.
  std::optional<uint32_t> first_absent() const;

  /// Sends the tap `greetings` and its orders. Returns false if it was dismissed instead.
  bool seat(TapId tap, const wire::Hello& hello, const std::vector<wire::Message>& greetings);
  void tell_all(const wire::Message& message);

  void follow(const note::OperatorSchedule& operator_schedule);
  void hear(uint32_t rank, const wire::Fence& fence);
  /// Tells stager 0 once every tap has answered a swap, or one has not in time.
  void report_fence();

 private:
  std::string objection_to(const wire::Hello& hello) const;
  void send_orders(const Seat& seat);

  Station& station_;
  note::OperatorSchedule operator_schedule_;
  const KnownSimulation simulation_;
  uint32_t first_rank_;
  uint32_t size_;
  std::map<uint32_t, Seat> seats_;
  std::optional<SwapRound> round_;
};

}  // namespace jitstager::stager
