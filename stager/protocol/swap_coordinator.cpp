#include "stager/protocol/swap_coordinator.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include "stager/control/deadlines.hpp"

namespace jitstager::stager {

void SwapCoordinator::advance(double now) {
  if (phase_ == Phase::vetted && streams_.opening.empty()) ask_for_fences(now);
  if (phase_ == Phase::fencing) book_if_agreed(now);
  if (phase_ == Phase::idle && !queue_.empty()) vet();
}

void SwapCoordinator::vet() {
  phase_ = Phase::vetting;
  action::VetChange request{queue_.front().change, last_fences_};
  for (const auto& [stream, session] : streams_.open) {
    request.next_steps[stream] = std::max(request.next_steps[stream], session.frontier());
    request.ranks[stream] = session.ranks();
    settled_at_vetting_[stream] = session.next_step();
  }
  out_.add(std::move(request));
}

void SwapCoordinator::on(const event::ChangeVetted& vetted) {
  if (vetted.refusal) return finish(*vetted.refusal);
  proposal_ = vetted.proposal;
  phase_ = Phase::vetted;
}

std::optional<Refusal> SwapCoordinator::objection() const {
  const Change& change = queue_.front().change;
  std::vector<std::string> open;
  for (const auto& [stream, version] : proposal_.versions) {
    if (streams_.cut_off.contains(stream)) {
      return Refusal{"the taps of '" + stream +
                     "' have lost the stagers and cannot be reached, so nothing has changed"};
    }
    if (!streams_.open.contains(stream)) continue;
    open.push_back(stream);
    // The vetting may have seen the version before that one as the current.
    if (settled_at_vetting_.contains(stream) &&
        streams_.open.at(stream).has_begun_awaited(settled_at_vetting_.at(stream)))
      return Refusal{std::string(peer::booked_version_is_beginning) + ", so nothing has changed"};
    const std::optional<int64_t> last = streams_.open.at(stream).last_timestep();
    if (change.at_timestep && last >= change.at_timestep) {
      return Refusal{fmt::format("'{}' is at timestep {}, so it is too late for timestep {}",
                                 stream, *last, *change.at_timestep),
                     true};
    }
  }
  if (!change.is_trial || open.size() == 1) return std::nullopt;
  if (open.empty()) return Refusal{"no simulation has the stream open, so no step would come"};
  return Refusal{fmt::format("it fits several streams, so choose one with --stream: {}",
                             fmt::join(open, ", ")),
                 true};
}

void SwapCoordinator::ask_for_fences(double now) {
  if (proposal_.versions.contains("") && streams_.last_session > 0) {
    phase_ =
        Phase::idle;  // The first stream has opened meanwhile, so the change is vetted for that.
    return;
  }
  if (const std::optional<Refusal> refusal = objection()) return finish(*refusal);
  phase_ = Phase::fencing;
  ++last_swap_;
  std::set<uint32_t> stagers;
  for (uint32_t stager = 0; stager < out_.stagers; ++stager) stagers.insert(stager);
  const double deadline = now + 2 * fence_timeout(launch_.taps.timeout);
  for (auto& [stream, session] : streams_.open) {
    if (!proposal_.versions.contains(stream)) continue;
    rounds_.emplace(stream,
                    Round{session.id(), {last_swap_, stagers, session.frontier(), deadline}});
    session.send_operators(last_swap_);
  }
}

void SwapCoordinator::hear(uint32_t stager, const peer::Fenced& fenced) {
  if (phase_ != Phase::fencing || fenced.swap != last_swap_) return;
  if (!fenced.refusal.empty()) return finish(Refusal{fenced.refusal + ", so nothing has changed"});
  for (auto& [stream, round] : rounds_) {
    if (round.session == fenced.session) round.fences.answer(fenced.swap, stager, fenced.step);
  }
}

void SwapCoordinator::book_if_agreed(double now) {
  std::map<std::string, uint64_t> fences;
  for (const auto& [stream, round] : rounds_) {
    if (!streams_.open.contains(stream)) return finish(Refusal{"'" + stream + "' has closed"});
    const SwapRound::State state = round.fences.state(now);
    if (state == SwapRound::State::expired)
      return finish(Refusal{fmt::format("stager {} did not answer, so nothing has changed",
                                        *round.fences.silent().begin())});
    if (state == SwapRound::State::agreed) fences[stream] = round.fences.first_step();
  }
  if (fences.size() < rounds_.size()) return;
  if (queue_.front().change.is_trial) {
    const auto& [stream, step] = *fences.begin();
    LeaderSession& session = streams_.open.at(stream);
    session.ask_for_raw(step);
    TrialResult result{stream, session.ranks(), proposal_.versions.at(stream), proposal_.warnings};
    result.version.first_step = step;
    return finish(std::move(result));
  }
  phase_ = Phase::booking;
  for (const auto& [stream, fence] : fences) last_fences_[stream] = fence;
  out_.add(action::BookChange{proposal_.versions, fences, queue_.front().change.at_step});
}

void SwapCoordinator::on(const event::ChangeBooked& booked) {
  ChangeResult result{{}, proposal_.warnings + booked.booking.warnings, proposal_.compile_seconds};
  // Even if the journal failed for one stream, the versions of those before it are in force.
  for (const auto& [stream, version] : booked.booking.versions) {
    result.changes.push_back(
        {stream, version.number, version.first_step, version.awaited_timestep});
    if (streams_.open.contains(stream)) streams_.open.at(stream).add_version(version);
  }
  if (booked.refusal) return finish(*booked.refusal);
  finish(std::move(result));
}

void SwapCoordinator::finish(decltype(action::AnswerCommand::answer) answer) {
  // Whatever the outcome, sending the operators again lifts the fences.
  for (const auto& [stream, round] : std::exchange(rounds_, {})) {
    if (streams_.open.contains(stream)) streams_.open.at(stream).send_operators(0);
  }
  out_.add(action::AnswerCommand{queue_.front().command, std::move(answer)});
  queue_.pop_front();
  phase_ = Phase::idle;
}

}  // namespace jitstager::stager
