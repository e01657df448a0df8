#include "stager/protocol/tap_table.hpp"

#include <fmt/format.h>

namespace jitstager::stager {

TapTable::TapTable(const peer::Open& session, Outbox& out)
    : out_(out),
      session_(session),
      first_rank_(wire::first_rank_of(out.rank, session.ranks, out.stagers)),
      size_(wire::first_rank_of(out.rank + 1, session.ranks, out.stagers) - first_rank_) {}

std::optional<uint32_t> TapTable::first_absent() const {
  if (taps_.size() == size_) return std::nullopt;
  uint32_t rank = first_rank_;
  while (taps_.contains(rank)) ++rank;
  return rank;
}

std::string TapTable::objection_to(const wire::Hello& hello) const {
  const std::string& stream = session_.stream;
  if (hello.ranks != session_.ranks) {
    return fmt::format("rank {} opened '{}' with {} ranks, but another did so with {}", hello.rank,
                       stream, hello.ranks, session_.ranks);
  }
  if (taps_.contains(hello.rank)) {
    const bool may_be_mixed = session_.ranks > 1 && session_.start.taps.empty() &&
                              !wire::jobs_differ(session_.start.job, hello.job);
    return fmt::format("'{}' was opened twice as rank {}{}", stream, hello.rank,
                       may_be_mixed
                           ? ". If two simulations opened it at the same moment, its steps "
                             "mix their ranks; give each simulation a JITSTAGER_JOB of its own"
                           : "");
  }
  if (!session_.start.admits(hello))
    return fmt::format("rank {} cannot join '{}', as another simulation is writing it", hello.rank,
                       stream);
  return "";
}

void TapTable::add(const event::TapConnected& tap) {
  send_operators(taps_[tap.hello.rank] = {tap.connection, tap.hello.tap, tap.is_mapped,
                                          session_.start.first_step});
}

void TapTable::send_operators(const Tap& tap) {
  const ResumePoint& start = session_.start;
  out_.to_tap(tap.connection,
              wire::OperatorSchedule{start.first_step, session_.versions, swap_, tap.is_mapped,
                                     start.first_local_step, start.stored, raw_steps_});
}

void TapTable::send_to_all(const wire::Message& message) {
  for (const auto& [rank, tap] : taps_) out_.to_tap(tap.connection, message);
}

void TapTable::change_operators(const peer::NewOperators& operators, double deadline) {
  session_.versions = operators.versions;
  swap_ = operators.swap;
  raw_steps_ = operators.raw_steps;
  std::set<uint32_t> asked;
  uint64_t earliest = session_.start.first_step;
  for (const auto& [rank, tap] : taps_) {
    send_operators(tap);
    earliest = std::max(earliest, tap.next_step);
    asked.insert(rank);
  }
  // A tap that has yet to come back is cooking with its old operators, so it must not be passed
  // over.
  if (const auto absent = first_absent(); absent && session_.start.is_resumed)
    asked.insert(*absent);
  round_.reset();
  if (is_swapping()) round_.emplace(swap_, asked, earliest, deadline);
}

void TapTable::hear(uint32_t rank, const wire::Fence& fence) {
  if (!round_) return;
  round_->answer(fence.swap, rank, fence.step);
  if (!fence.has_reached_awaited || fence.swap != round_->id()) return;
  // The change was worked out from the version before that one, and would undo it.
  out_.to_stager(
      0, peer::Fenced{session_.session, fence.swap, fence.step, peer::booked_version_is_beginning});
  round_.reset();
}

void TapTable::report_fence(double now, double timeout) {
  const auto state = round_ ? round_->state(now) : SwapRound::State::waiting;
  if (state == SwapRound::State::waiting) return;
  peer::Fenced fenced{session_.session, round_->id(), round_->first_step()};
  if (state == SwapRound::State::expired) {
    fenced.refusal = fmt::format("rank {} of '{}' did not answer within {:g} s",
                                 *round_->silent().begin(), session_.stream, timeout);
  }
  out_.to_stager(0, fenced);
  round_.reset();
}

}  // namespace jitstager::stager
