#include "stager/service/roster.hpp"

#include <fmt/format.h>

#include "formats/posix/clock.hpp"
#include "formats/posix/console.hpp"
#include "smarttap/transport/memory_file.hpp"

namespace jitstager::stager {

TapTable::TapTable(Station& station, const note::OperatorSchedule& operator_schedule)
    : station_(station),
      operator_schedule_(operator_schedule),
      simulation_(operator_schedule.simulation),
      first_rank_(
          wire::first_rank_of(station.group.rank(), operator_schedule.ranks, station.group.size())),
      size_(wire::first_rank_of(station.group.rank() + 1, operator_schedule.ranks,
                                station.group.size()) -
            first_rank_) {}

std::optional<uint32_t> TapTable::first_absent() const {
  uint32_t rank = first_rank_;
  while (seats_.contains(rank)) ++rank;
  return rank < first_rank_ + size_ ? std::optional(rank) : std::nullopt;
}

std::string TapTable::objection_to(const wire::Hello& hello) const {
  const std::string& stream = operator_schedule_.stream;
  if (hello.ranks != operator_schedule_.ranks) {
    return fmt::format("rank {} opened '{}' with {} ranks, but another did so with {}", hello.rank,
                       stream, hello.ranks, operator_schedule_.ranks);
  }
  if (seats_.contains(hello.rank))
    return fmt::format("'{}' was opened twice as rank {}", stream, hello.rank);
  // A tap that has met stagers before has cooked with its steps' numbers, and so must keep them.
  const bool has_other_numbers =
      hello.resume_step && !hello.opens_alone &&
      (*hello.resume_step - hello.local_step !=
           operator_schedule_.first_step - operator_schedule_.first_local_step ||
       (!operator_schedule_.is_resumed && hello.local_step > 0));
  const bool is_stranger =
      !simulation_.taps.empty() && simulation_.taps.at(hello.rank) != hello.tap;
  if (has_other_numbers || is_stranger) {
    return fmt::format("rank {} cannot join '{}', as another simulation is writing it", hello.rank,
                       stream);
  }
  return "";
}

bool TapTable::seat(TapId tap, const wire::Hello& hello,
                    const std::vector<wire::Message>& greetings) {
  if (const std::string objection = objection_to(hello); !objection.empty()) {
    warn(objection);
    station_.taps.dismiss(tap, objection);
    return false;
  }
  Seat& seat = seats_[hello.rank] = {
      .tap = tap, .next_step = operator_schedule_.first_step, .id = hello.tap};
  if (station_.launch.taps.transport != wire::Transport::fabric) {
    seat.memory = transport::MemoryFile::open(hello.memory_path, hello.memory_name);
  }
  for (const wire::Message& greeting : greetings) station_.taps.send(tap, greeting);
  send_orders(seat);
  return true;
}

void TapTable::send_orders(const Seat& seat) {
  station_.taps.send(
      seat.tap, wire::OperatorSchedule{operator_schedule_.first_step, operator_schedule_.versions,
                                       operator_schedule_.swap, seat.memory.has_value(),
                                       operator_schedule_.first_local_step, simulation_.stored});
}

void TapTable::tell_all(const wire::Message& message) {
  for (const auto& [rank, seat] : seats_) station_.taps.send(seat.tap, message);
}

void TapTable::follow(const note::OperatorSchedule& operator_schedule) {
  operator_schedule_ = operator_schedule;
  std::set<uint32_t> asked;
  uint64_t earliest = operator_schedule.first_step;
  for (const auto& [rank, seat] : seats_) {
    send_orders(seat);
    earliest = std::max(earliest, seat.next_step);
    asked.insert(rank);
  }
  // A tap that has yet to come back is cooking under its old orders, so it must not be passed over.
  if (const auto absent = first_absent(); absent && operator_schedule.is_resumed)
    asked.insert(*absent);
  round_.reset();
  if (operator_schedule.swap != 0)
    round_.emplace(operator_schedule.swap, asked, earliest,
                   posix::steady_time() + station_.fence_timeout());
}

void TapTable::hear(uint32_t rank, const wire::Fence& fence) {
  if (round_) round_->answer(fence.swap, rank, fence.step);
}

void TapTable::report_fence() {
  const auto state = round_ ? round_->state(posix::steady_time()) : SwapRound::State::waiting;
  if (state == SwapRound::State::waiting) return;
  note::Fenced fenced{operator_schedule_.session, round_->id(), round_->first_step()};
  if (state == SwapRound::State::expired) {
    fenced.refusal =
        fmt::format("rank {} of '{}' did not answer within {:g} s", *round_->silent().begin(),
                    operator_schedule_.stream, station_.fence_timeout());
  }
  station_.tell(0, fenced);
  round_.reset();
}

}  // namespace jitstager::stager
