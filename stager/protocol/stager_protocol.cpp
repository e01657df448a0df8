#include "stager/protocol/stager_protocol.hpp"

#include <cmath>

#include "stager/control/deadlines.hpp"

namespace jitstager::stager {

StagerProtocol::StagerProtocol(const Launch& launch, uint32_t rank, uint32_t stagers, double now)
    : launch_(launch), out_{rank, stagers}, now_(now), scheduler_(launch.stager_memory) {
  if (rank == 0) leader_.emplace(launch, out_, now);
}

// ---- Messages from stagers, this one included ----

template <class Other>
void StagerProtocol::hear(uint32_t stager, const Other& message) {
  if constexpr (std::is_same_v<Other, peer::Join>) {
    leader_->hear(message);
  } else if constexpr (std::is_same_v<Other, peer::Fenced>) {
    leader_->swaps().hear(stager, message);
  } else if constexpr (std::is_same_v<Other, peer::RequestHalt>) {
    leader_->halt(message.has_failed);
  } else if constexpr (std::is_same_v<Other, peer::OldestSteps>) {
    oldest_steps_[stager] = message;
  } else if constexpr (std::is_same_v<Other, peer::Rescheduled>) {
    out_.add(action::Reschedule{message.schedule});
  } else if constexpr (std::is_same_v<Other, peer::Exit>) {
    out_.add(action::Exit{message.status});
  } else if constexpr (requires(LeaderSession& session) { session.hear(stager, message); }) {
    if constexpr (requires(SubtreeReports& subtree) { subtree.hear(stager, message); }) {
      if (subtrees_.contains(message.session)) subtrees_.at(message.session).hear(stager, message);
      if (!leader_) return;
    }
    if (LeaderSession* session = leader_->session(message.session)) session->hear(stager, message);
  } else {
    if (const auto subtree = subtrees_.find(message.session); subtree != subtrees_.end()) {
      if constexpr (std::is_same_v<Other, peer::FeaturesReady>)
        subtree->second.note_features(message.features);
      if constexpr (std::is_same_v<Other, peer::Settled>)
        subtree->second.note_settled(message.step);
    }
    shards_.at(message.session).on(message, now_);
  }
}

void StagerProtocol::hear(uint32_t /*stager*/, const peer::Open& open) {
  joining_.erase(open.stream);
  shards_.try_emplace(open.session, open, launch_, scheduler_, out_);
  if (!leader_) subtrees_.try_emplace(open.session, open, out_);
}

void StagerProtocol::hear(uint32_t /*stager*/, const peer::Store& store) {
  for (const uint32_t child : children_of(out_.rank, out_.stagers))
    out_.to_stager(child, peer::Store{store.session, store.step, store.job});
  // A stager that has no taps of the session may not have heard of it yet.
  if (shards_.contains(store.session)) shards_.at(store.session).on(store, now_);
  out_.add(store);
}

void StagerProtocol::hear(uint32_t /*stager*/, const peer::RunMaintenance& maintenance) {
  for (const uint32_t child : children_of(out_.rank, out_.stagers))
    out_.to_stager(child, peer::RunMaintenance{maintenance.job, {maintenance.work.kind}});
  out_.add(maintenance);
}

void StagerProtocol::hear(uint32_t stager, const peer::Hurry& hurry) {
  if (hurry.is_passed_on) return shards_.at(hurry.session).on(hurry, now_);
  if (LeaderSession* session = leader_->session(hurry.session)) session->hear(stager, hurry);
}

void StagerProtocol::hear(uint32_t /*stager*/, const peer::End& end) {
  ShardSession& shard = shards_.at(end.session);
  shard.end(end);
  last_ended_[shard.stream()] = end.session;
  shards_.erase(end.session);
  subtrees_.erase(end.session);
  std::erase_if(admitted_,
                [&end](const auto& entry) { return entry.second.session == end.session; });
}

void StagerProtocol::hear(uint32_t /*stager*/, const peer::Halt& /*halt*/) {
  is_halting_ = true;
  for (auto& [session, shard] : shards_) shard.halt();
}

void StagerProtocol::on(const event::FromStager& from) {
  const peer::Envelope& envelope = from.envelope;
  if (envelope.to != out_.rank) {
    const auto* hurry = std::get_if<peer::Hurry>(&envelope.message);
    if (hurry != nullptr && !hurry->is_passed_on && subtrees_.contains(hurry->session) &&
        !subtrees_.at(hurry->session).is_news(*hurry))
      return;
    peer::Envelope passed = envelope;
    if (auto* leave = std::get_if<peer::Leave>(&passed.message);
        leave != nullptr && subtrees_.contains(leave->session))
      subtrees_.at(leave->session).add_begun_steps(*leave);
    out_.pass_on(std::move(passed));
  }
  if (envelope.to == out_.rank || envelope.to == peer::Envelope::everyone)
    std::visit([&](const auto& message) { hear(envelope.from, message); }, envelope.message);
}

bool StagerProtocol::hear_own_messages() {
  const bool has_any = !out_.to_self.empty();
  while (!out_.to_self.empty()) {
    const event::FromStager own{{out_.rank, out_.rank, std::move(out_.to_self.front())}};
    out_.to_self.pop_front();
    on(own);
  }
  return has_any;
}

// ---- Taps ----

void StagerProtocol::on(event::TapConnected& tap) { waiting_[tap.connection] = std::move(tap); }

void StagerProtocol::on(event::FromTap& from) {
  const auto tap = admitted_.find(from.connection);
  if (tap != admitted_.end())
    shards_.at(tap->second.session).hear(tap->second.rank, std::move(from.message), now_);
}

void StagerProtocol::on(const event::TapLost& lost) {
  if (waiting_.erase(lost.connection) > 0) out_.add(action::ForgetTap{lost.connection});
  const auto tap = admitted_.find(lost.connection);
  if (tap != admitted_.end()) shards_.at(tap->second.session).lose(tap->second.rank, lost.reason);
}

bool StagerProtocol::try_to_admit(const event::TapConnected& tap) {
  const std::string& stream = tap.hello.stream;
  if (is_halting_ || !silence_.empty()) {
    out_.to_tap(tap.connection,
                wire::Dismiss{is_halting_ ? "the stagers were told to stop" : silence_});
    out_.add(action::ForgetTap{tap.connection});
    return true;
  }
  for (auto& [session, shard] : shards_) {
    if (shard.stream() != stream) continue;
    const ShardSession::Admission admission = shard.admit(tap);
    if (admission == ShardSession::Admission::admitted)
      admitted_[tap.connection] = {session, tap.hello.rank};
    if (admission == ShardSession::Admission::dismissed)
      out_.add(action::ForgetTap{tap.connection});
    return admission != ShardSession::Admission::later;
  }
  if (joining_.insert(stream).second) out_.to_stager(0, peer::Join{tap.hello, last_ended_[stream]});
  return false;
}

// ---- Commands, and the results of actions ----

template <class Other>
void StagerProtocol::on(const Other& event) {
  if constexpr (std::is_same_v<Other, event::ChangeWanted>) {
    leader_->swaps().submit(event);
  } else if constexpr (requires { leader_->swaps().on(event); }) {
    leader_->swaps().on(event);
  } else if constexpr (requires { leader_->on(event); }) {
    leader_->on(event);
  } else if constexpr (requires(LeaderSession& session) { session.on(event, now_); }) {
    if (LeaderSession* session = leader_->session(event.session)) session->on(event, now_);
  } else if (shards_.contains(event.session)) {
    shards_.at(event.session).on(event, now_);
  }
}

void StagerProtocol::on(const event::Pulled& pulled) {
  if (shards_.contains(pulled.grant.stream)) shards_.at(pulled.grant.stream).on(pulled, now_);
}

void StagerProtocol::on(const event::HaltWanted& wanted) {
  out_.to_stager(0, peer::RequestHalt{wanted.has_failed && !is_halting_});
}

void StagerProtocol::on(const event::MaintenanceWanted& wanted) {
  if (leader_->has_closed_run()) {
    out_.add(
        action::AnswerCommand{wanted.command, Refusal{"the run ended before it could answer"}});
  } else if (!silence_.empty()) {
    out_.add(action::AnswerCommand{wanted.command, Refusal{silence_ + ", so nothing has changed"}});
  } else {
    out_.to_stager(0, peer::RunMaintenance{++out_.last_job, wanted.work, wanted.command});
  }
}

void StagerProtocol::on(const event::RunClosed& closed) { out_.to_all(peer::Exit{closed.status}); }

// ---- Time ----

void StagerProtocol::on(const event::Tick& tick) {
  // First, since the tick describes the driver as it was before any action that follows.
  if (leader_) leader_->consider_ending(tick, now_);
  if (now_ >= next_beat_) beat(tick);
  hear_own_messages();
  do {
    advance();
  } while (hear_own_messages());
}

void StagerProtocol::advance() {
  std::erase_if(waiting_, [this](const auto& entry) { return try_to_admit(entry.second); });
  for (const Grant& grant : scheduler_.poll(now_)) shards_.at(grant.stream).pull(grant);
  for (auto& [session, shard] : shards_) shard.advance(now_);
  // The leader must first know all that this stager's own sessions have just told it.
  if (leader_ && out_.to_self.empty()) leader_->advance(now_);
}

void StagerProtocol::beat(const event::Tick& tick) {
  next_beat_ = now_ + launch_.taps.heartbeat_period();
  out_.add(action::SetLimits{limits(tick.is_busy)});
  silence_ = tick.job.silence >= launch_.taps.timeout ? tick.job.describe_silence("stager") : "";
  // No step can be stored without every stager, so the taps had better spill.
  if (!silence_.empty()) {
    for (auto& [session, shard] : shards_) shard.lose_all(silence_);
  }
  share_oldest_steps();
  std::map<uint64_t, wire::Heartbeat> by_session;
  for (const auto& [session, shard] : shards_) {
    const StepState oldest = oldest_step(session);
    // Progress on other streams, or on later steps, is no help while a rank holds this one up.
    const bool is_held_up = oldest.phase == StepPhase::awaiting_blocks;
    by_session[session] = {is_held_up ? INFINITY : tick.job.idle, oldest.waiting_for};
  }
  for (const auto& [connection, tap] : admitted_) out_.to_tap(connection, by_session[tap.session]);
  for (const auto& [connection, tap] : waiting_)
    out_.to_tap(connection, wire::Heartbeat{tick.job.idle});
}

StepState StagerProtocol::oldest_step(uint64_t session) const {
  StepState oldest = shards_.contains(session) ? shards_.at(session).oldest_step() : StepState();
  const auto take_if_earlier = [&oldest](const StepState& other) {
    if (other.phase < oldest.phase) oldest = other;
  };
  for (const auto& [stager, told] : oldest_steps_) {
    if (told.by_session.contains(session)) take_if_earlier(told.by_session.at(session));
  }
  if (!leader_) return oldest;
  for (const auto& [stream, own] : leader_->sessions()) {
    if (own.id() == session) take_if_earlier(own.oldest_step());
  }
  return oldest;
}

void StagerProtocol::share_oldest_steps() {
  peer::OldestSteps news;
  for (const auto& [session, shard] : shards_)
    news.by_session[session] = leader_ ? oldest_step(session) : shard.oldest_step();
  if (news.by_session == std::exchange(oldest_steps_sent_, news).by_session) return;
  if (leader_) return out_.pass_on({0, peer::Envelope::everyone, news});
  // It goes straight there, so that a stager which is stuck cannot hide what the others wait for.
  out_.add(action::ToStager{0, {out_.rank, 0, news}});
}

JobLimits StagerProtocol::limits(bool is_busy) const {
  JobLimits limits = JobLimits::strict(launch_.taps.timeout);
  if (is_halting_) return limits;
  // Stagers that would stay for their taps to come back also stay for one another.
  const bool stays = launch_.launcher_pid != 0 || launch_.waits_for_lost_taps;
  if (stays) limits.silence = std::max(limits.silence, lost_tap_wait);
  const bool is_ending = !stays && std::ranges::any_of(shards_, [](const auto& entry) {
    return entry.second.has_lost_a_tap();
  });
  // With nothing to do, they wait for the simulation's next step however long that takes.
  if (!is_ending) limits.idle = is_busy ? std::max(limits.idle, lost_tap_wait) : INFINITY;
  return limits;
}

std::vector<Action> StagerProtocol::handle(Event event, double now) {
  now_ = now;
  std::visit(
      [this]<class Kind>(Kind& one) {
        // These two are moved from, and the others only read.
        if constexpr (std::is_same_v<Kind, event::TapConnected> ||
                      std::is_same_v<Kind, event::FromTap>) {
          on(one);
        } else {
          on(std::as_const(one));
        }
      },
      event);
  hear_own_messages();
  return std::exchange(out_.actions, {});
}

}  // namespace jitstager::stager
