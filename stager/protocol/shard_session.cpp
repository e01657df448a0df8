#include "stager/protocol/shard_session.hpp"

#include <fmt/format.h>

#include "stager/control/deadlines.hpp"
#include "stager/cook/cook.hpp"

namespace jitstager::stager {
namespace {

Request request_for(const wire::Frame& frame, bool is_mapped, double now) {
  using Kind = wire::Section::Kind;
  Request request{frame.step, frame.rank, frame.ranks, frame.info.timestep, frame.info.attributes,
                  0,          0,          now};
  request.can_be_written = !frame.dropped && frame.slabs.empty();
  for (const wire::Section& section : frame.sections) {
    if (section.kind == Kind::subjects) continue;
    const uint64_t bytes = section.rows * record_width(section.schema);
    const bool is_raw = section.kind == Kind::raw_records;
    request.bytes += bytes;
    // A block takes a copy unless it is mapped, and at worst as much again once it is cooked.
    request.memory += (is_mapped ? 0 : bytes) + (is_raw ? bytes : 0);
    if (is_raw && section.rows > 0) request.can_be_written = false;
  }
  return request;
}

/// The rows and columns of a block that the tap has cooked.
StepMetadata rows_of(const wire::Frame& frame) {
  StepMetadata rows{.summary = {frame.stream, frame.step, frame.info.timestep},
                    .info = frame.info,
                    .rank = frame.rank};
  for (const wire::Section& section : frame.sections) {
    if (section.kind != wire::Section::Kind::cooked_records) continue;
    rows.schema = section.schema;
    rows.summary.records_in = section.records_in;
    rows.summary.records_out = section.rows;
  }
  return rows;
}

}  // namespace

ShardSession::ShardSession(const peer::Open& session, const Launch& launch, Scheduler& scheduler,
                           Outbox& out)
    : launch_(launch),
      scheduler_(scheduler),
      out_(out),
      taps_(session, out),
      oldest_(first_step()) {
  scheduler_.open(session.session, first_step(), taps_.first_rank(), taps_.size());
  out_.add(action::OpenShard{session.session, stream(), first_step()});
}

StepState ShardSession::oldest_step() const {
  if (const auto absent = taps_.first_absent())
    return {StepPhase::awaiting_blocks, fmt::format("rank {} to open the stream", *absent)};
  for (const auto& [rank, tap] : taps_.connected()) {
    const bool is_held = steps_.contains(oldest_) && steps_.at(oldest_).cooked.contains(rank);
    if (tap.next_step <= oldest_ && !is_held)
      return {StepPhase::awaiting_blocks, fmt::format("rank {} to end step {}", rank, oldest_)};
  }
  if (taps_.size() == 0) return {};
  const Step& step = steps_.at(oldest_);
  if (!step.unpulled.empty())
    return {StepPhase::pulling, fmt::format("stager {} to pull rank {}'s block", out_.rank,
                                            step.unpulled.begin()->first)};
  if (step.cooked.size() < taps_.size())
    return {StepPhase::cooking, fmt::format("stager {} to cook", out_.rank)};
  return {};
}

ShardSession::Admission ShardSession::admit(const event::TapConnected& tap) {
  const wire::Hello& hello = tap.hello;
  // A tap that is admitted during a swap could cook a step that the swap has already claimed.
  if (taps_.is_swapping()) return Admission::later;
  if (taps_.connected().contains(hello.rank)) {
    const TapTable::Tap& earlier = taps_.at(hello.rank);
    if (earlier.id == hello.tap && !earlier.is_lost)
      lose(hello.rank, "it had given the stagers up, and is now back");
    // The session is about to end, and the next one can take the tap.
    if (earlier.is_lost) return Admission::later;
  }
  if (const std::string objection = taps_.objection_to(hello); !objection.empty()) {
    out_.add(action::Report{objection});
    out_.to_tap(tap.connection, wire::Dismiss{objection});
    return Admission::dismissed;
  }
  if (tuning_) out_.to_tap(tap.connection, *tuning_);
  if (requests_) out_.to_tap(tap.connection, *requests_);
  if (features_)
    out_.to_tap(tap.connection, wire::FeatureUpdate{to_binary(features_->feature_set)});
  taps_.add(tap);
  return Admission::admitted;
}

void ShardSession::hear(uint32_t rank, wire::Message message, double now) {
  const TapTable::Tap& tap = taps_.at(rank);
  if (auto* frame = std::get_if<wire::Frame>(&message)) {
    take_offer(rank, std::move(*frame), now);
  } else if (const auto* held = std::get_if<wire::Held>(&message)) {
    take_held(rank, *held);
  } else if (const auto* ended = std::get_if<wire::Ended>(&message)) {
    leave(ended->end, "");
  } else if (const auto* fence = std::get_if<wire::Fence>(&message)) {
    taps_.hear(rank, *fence);
  } else if (auto* request = std::get_if<wire::VetRequest>(&message)) {
    out_.add(action::VetForTap{tap.connection, stream(), std::move(*request)});
  } else if (const auto* reply = std::get_if<wire::Reply>(&message)) {
    if (quantile_round_) quantile_round_->hear(rank, *reply);
  } else if (const auto* phases = std::get_if<wire::Phases>(&message)) {
    scheduler_.note_phases(session(), rank, *phases);
  } else if (const auto* waiting = std::get_if<wire::Waiting>(&message)) {
    waiting_ranks_.erase(rank);
    if (waiting->waiting) waiting_ranks_.insert(rank);
    scheduler_.note_waiting(session(), rank, waiting->waiting);
    hurry_for(rank);
  } else if (std::holds_alternative<wire::Close>(message)) {
    leave(tap.next_step, "");
  }
}

/// A waiting tap's steps are stored only once every other tap's blocks of them are pulled too.
void ShardSession::hurry_for(uint32_t rank) {
  const uint64_t end = taps_.at(rank).next_step;
  if (!waiting_ranks_.contains(rank) || end <= hurry_sent_) return;
  hurry_sent_ = end;
  out_.to_stager(0, peer::Hurry{session(), end});
}

void ShardSession::take_offer(uint32_t rank, wire::Frame frame, double now) {
  TapTable::Tap& tap = taps_.at(rank);
  const uint64_t index = frame.step;
  if (index != tap.next_step || frame.rank != rank) return lose(rank, "it sent a step out of turn");
  ++tap.next_step;
  if (index == first_step() && rank == 0)
    out_.to_stager(0, peer::Began{session(), frame.info.timestep});
  scheduler_.submit(session(), request_for(frame, tap.is_mapped, now));
  hurry_for(rank);
  Step& step = steps_[index];
  step.timestep = frame.info.timestep;
  taps_.note_step(index, step.timestep);
  step.offered[rank] = scheduler_.is_paced(session(), index) ? rows_of(frame) : StepMetadata();
  step.unpulled[rank] = std::move(frame);
  if (step.offered.size() == taps_.size()) report_offered(index);
}

void ShardSession::take_held(uint32_t rank, const wire::Held& held) {
  const uint64_t index = held.frame.step;
  const TapTable::Tap& tap = taps_.at(rank);
  if (index < tap.next_step || held.frame.rank != rank || (held.asks_for_rows && !features_))
    return lose(rank, "it held a step out of turn");
  taps_.note_step(index, held.frame.info.timestep);
  event::Cooked report{session(), index, rank,
                       metadata_of(held, version_at(taps_.session().versions, index))};
  if (std::ranges::count(held.frame.sections, wire::Section::Kind::subjects, &wire::Section::kind) >
      0)
    report.tap_values = event::TapValues::only_at_tap;
  if (held.asks_for_rows) {
    out_.add(action::SendRemembered{
        tap.connection, index, report.metadata->feature_summary.value().remembered.at(0).present,
        features_->remembered});
  }
  // Other ranks' blocks must not wait for this one to take its turn.
  if (!scheduler_.schedule().layers.empty() && index >= hurry_sent_)
    out_.to_stager(0, peer::Hurry{session(), hurry_sent_ = index + 1});
  Step& step = steps_[index];
  step.timestep = held.frame.info.timestep;
  step.cooked[rank] = std::move(report);
  if (step.cooked.size() == taps_.size()) report_cooked(step);
}

void ShardSession::report_offered(uint64_t index) {
  peer::StepOffered report{session(), index, 1};
  if (scheduler_.is_paced(session(), index)) {
    std::optional<StepMetadata> all;
    for (const auto& [rank, rows] : steps_.at(index).offered) append(all, rows);
    report.rows[out_.rank] = std::move(*all);
  }
  out_.report(std::move(report));
}

void ShardSession::pull(const Grant& grant) {
  std::optional<wire::Frame>& frame = steps_.at(grant.step).unpulled.at(grant.rank);
  out_.add(
      action::Pull{taps_.at(grant.rank).connection, grant, std::exchange(frame, std::nullopt)});
}

void ShardSession::on(const event::Pulled& pulled, double now) {
  const Grant& grant = pulled.grant;
  if (!pulled.failure.empty())
    return leave(grant.step, fmt::format("step {} of '{}' could not be pulled: {}", grant.step,
                                         stream(), pulled.failure));
  scheduler_.note_landed(grant, now);
  if (!grant.is_last) return;
  Step& step = steps_.at(grant.step);
  step.unpulled.erase(grant.rank);
  // A tap may let go of a block after it has reported on a pass. That report then stands.
  if (step.cooked.contains(grant.rank) && step.cooked.at(grant.rank).metadata->is_only_summarised) {
    step.awaiting_features.insert(grant.rank);
  } else {
    to_cook_.emplace_back(grant.step, grant.rank);
  }
}

void ShardSession::advance(double now) {
  taps_.report_fence(now, fence_timeout(launch_.taps.timeout));
  // During a swap it is not known which version a raw block needs.
  if (taps_.is_swapping()) return;
  for (const auto& [step, rank] : std::exchange(to_cook_, {}))
    out_.add(action::Cook{session(), step, rank, version_at(taps_.session().versions, step),
                          features_for(step), taps_.is_sent_raw(step)});
}

features::FeaturesPointer ShardSession::features_for(uint64_t step) const {
  return features_ && features_->feature_set.step == step ? features_ : nullptr;
}

void ShardSession::on(const event::Cooked& cooked, double /*now*/) {
  if (!cooked.failure.empty())
    return leave(cooked.step, fmt::format("step {} of '{}' could not be cooked: {}", cooked.step,
                                          stream(), cooked.failure));
  Step& step = steps_.at(cooked.step);
  if (!cooked.metadata && features_for(cooked.step)) {
    to_cook_.emplace_back(cooked.step, cooked.rank);  // The features have come meanwhile.
    return;
  }
  if (!cooked.metadata || cooked.metadata->is_only_summarised)
    step.awaiting_features.insert(cooked.rank);
  if (!cooked.metadata) return;
  step.cooked[cooked.rank] = cooked;
  write_early(cooked.step, cooked.rank);
  if (step.cooked.size() == taps_.size()) report_cooked(step);
}

void ShardSession::report_cooked(Step& step) {
  const bool is_held = std::ranges::any_of(
      step.cooked, [](const auto& block) { return block.second.metadata->is_held; });
  if (is_held && step.is_reported_as_held) return;
  std::optional<StepMetadata> joined;
  for (const auto& [rank, block] : step.cooked) append(joined, *block.metadata);
  for (auto& [hash, source] : joined->kernels) {
    if (kernels_sent_.contains(hash)) source.clear();
  }
  step.is_reported_as_held = is_held && !joined->is_only_summarised;
  if (!joined->is_only_summarised && !is_held) {
    action::QueueWrites queue{
        session(), joined->summary.step, taps_.session().ranks,
        joined->problem.empty() && !launch_.compactor_without.contains("stealing")};
    for (const auto& [name, declared] : joined->arrays) queue.arrays.push_back(declared.array);
    if (!queue.arrays.empty()) queue.info = joined->info;
    out_.add(std::move(queue));
  }
  const uint64_t rows = joined->summary.records_out;
  out_.report(peer::StepCooked{session(), std::move(*joined), {{out_.rank, rows}}});
}

void ShardSession::on(const peer::NewOperators& operators, double now) {
  taps_.change_operators(operators, now + fence_timeout(launch_.taps.timeout));
  for (const auto& [index, step] : steps_) taps_.note_step(index, step.timestep);
  // A tap that never got its operators looks new, so its session is not known to be resumed. Its
  // simulation's other ranks may be cooking and spilling all the same.
  const std::optional<uint32_t> absent = taps_.first_absent();
  if (operators.swap == 0 || !operators.needs_every_rank || !absent ||
      taps_.session().start.is_resumed)
    return;
  out_.to_stager(0, peer::Fenced{.session = session(),
                                 .swap = operators.swap,
                                 .refusal = fmt::format("rank {} has not opened '{}' again",
                                                        *absent, stream())});
}

void ShardSession::on(const peer::FeaturesReady& ready, double /*now*/) {
  features_ = std::make_shared<features::PreparedFeatures>(ready.features, features_);
  if (ready.is_awaited) scheduler_.note_needed(session(), ready.features.step + 1);
  const auto step = steps_.find(ready.features.step);
  const auto holds_for_features = [](const auto& block) {
    return block.second.metadata->is_held && block.second.metadata->is_only_summarised;
  };
  // Taps have a use for a step's own features only if they hold its blocks.
  if (!ready.features.is_own ||
      (step != steps_.end() && std::erase_if(step->second.cooked, holds_for_features) > 0)) {
    features::FeatureSet for_taps = features_->feature_set;
    for_taps.ids = ready.features.ids;
    for_taps.adds_ids = ready.features.adds_ids;
    taps_.send_to_all(wire::FeatureUpdate{to_binary(for_taps)});
  }
  if (step == steps_.end()) return;
  for (const uint32_t rank : std::exchange(step->second.awaiting_features, {})) {
    step->second.cooked.erase(rank);
    to_cook_.emplace_back(step->first, rank);
  }
}

void ShardSession::on(const peer::CountRanges& question, double /*now*/) {
  for (const auto& [rank, tap] : taps_.connected()) {
    // Nothing is counted for a step with a problem. But a tap may drop a block that it has held.
    const std::string& problem = steps_.at(question.step).cooked.at(rank).metadata->problem;
    if (problem.empty()) continue;
    return leave(question.step, fmt::format("a quantile of step {} of '{}' cannot be found, as {}",
                                            question.step, stream(), problem));
  }
  quantile_round_.emplace(question, out_);
  for (const auto& [rank, tap] : taps_.connected()) {
    quantile_round_->add(tap.connection, steps_.at(question.step).cooked.at(rank));
    if (tap.is_lost) count_in_place_of(rank);
  }
  quantile_round_->start();
}

void ShardSession::on(const event::ValuesCounted& counted, double /*now*/) {
  quantile_round_->take(counted.counts);
}

void ShardSession::count_in_place_of(uint32_t rank) {
  if (!quantile_round_ || quantile_round_->count_in_place_of(rank)) return;
  const uint64_t step = quantile_round_->step();
  leave(step,
        fmt::format(
            "rank {} of '{}' is lost, and with it the values that a quantile of step {} needs",
            rank, stream(), step));
}

void ShardSession::on(const peer::Tuned& tuned, double /*now*/) {
  tuning_ = tuned.tuning;
  taps_.send_to_all(tuned.tuning);
}

void ShardSession::on(const peer::Requested& requested, double /*now*/) {
  requests_ = requested.requests;
  taps_.send_to_all(requested.requests);
}

void ShardSession::on(const peer::Decided& decided, double /*now*/) {
  taps_.send_to_all(wire::Decision{decided.step, decided.is_quiet});
}

void ShardSession::on(const peer::Place& place, double /*now*/) {
  if (!place.reservation) return scheduler_.stop_pacing(session(), place.step);
  Step& step = steps_.at(place.step);
  step.reservation = place.reservation;
  uint64_t row = place.first_row;
  for (const auto& [rank, rows] : step.offered)
    step.first_rows[rank] = std::exchange(row, row + rows.summary.records_out);
  for (const auto& [rank, block] : step.cooked) write_early(place.step, rank);
}

/// Writes a cooked block at once, if its step's file has been laid out ahead of the pulls.
void ShardSession::write_early(uint64_t index, uint32_t rank) {
  Step& step = steps_.at(index);
  const auto first_row = step.first_rows.extract(rank);
  if (first_row.empty()) return;
  // A block with a problem makes its step a gap, and may not fit the room.
  const bool fits = step.cooked.at(rank).metadata->problem.empty();
  out_.add(action::WriteBlock{session(), index, rank, fits ? step.reservation : std::nullopt,
                              first_row.mapped()});
}

void ShardSession::on(const event::BlockWritten& written, double /*now*/) {
  scheduler_.note_written(session(), written.step, written.rank);
}

void ShardSession::on(const peer::Store& store, double /*now*/) {
  // The job writes whatever is left. A step that became a gap may have been settled already.
  if (steps_.contains(store.step)) steps_[store.step].first_rows.clear();
}

void ShardSession::on(const peer::Settled& settled, double /*now*/) {
  oldest_ = settled.step + 1;
  scheduler_.settle(session());
  if (quantile_round_ && quantile_round_->step() <= settled.step) quantile_round_.reset();
  out_.add(action::FreeStep{session(), settled.step});
  if (taps_.size() == 0) return;
  for (const auto& [rank, block] : steps_.at(settled.step).cooked) {
    for (const auto& [hash, source] : block.metadata->kernels) {
      if (!source.empty()) kernels_sent_.insert(hash);
    }
  }
  steps_.erase(settled.step);
  taps_.send_to_all(wire::Release{settled.step, settled.is_stored});
}

void ShardSession::lose(uint32_t rank, const std::string& reason) {
  TapTable::Tap& tap = taps_.at(rank);
  tap.is_lost = has_lost_a_tap_ = true;
  out_.to_tap(tap.connection, wire::Dismiss{reason});
  // Memory that we can map outlives its tap; what was to come over the fabric does not.
  uint64_t end = tap.next_step;
  for (const auto& [index, step] : steps_) {
    if (!tap.is_mapped && step.unpulled.contains(rank)) end = std::min(end, index);
  }
  leave(end, fmt::format("rank {} of '{}' is lost: {}", rank, stream(), reason), true);
  count_in_place_of(rank);
}

void ShardSession::lose_all(const std::string& reason) {
  for (const auto& [rank, tap] : taps_.connected()) {
    if (!tap.is_lost) lose(rank, reason);
  }
}

void ShardSession::halt() {
  uint64_t end = taps_.first_absent() ? first_step() : UINT64_MAX;
  for (const auto& [rank, tap] : taps_.connected()) end = std::min(end, tap.next_step);
  end_sent_.reset();  // Stager 0 now waits to hear from every stager.
  leave(end, "");
}

void ShardSession::leave(uint64_t end, const std::string& failure, bool lost_a_tap) {
  // Every tap's Close usually says the same, and stager 0 need hear it only once.
  if (end_sent_ && end >= *end_sent_ && failure.empty()) return;
  end_sent_ = std::min(end_sent_.value_or(end), end);
  peer::Leave message{session(), end, {}, failure, lost_a_tap};
  for (auto step = steps_.lower_bound(end); step != steps_.end(); ++step)
    message.beyond[step->first] = step->second.timestep;
  out_.to_stager(0, std::move(message));
}

void ShardSession::on(const peer::Hurry& hurry, double /*now*/) {
  scheduler_.hurry(session(), hurry.end);
  if (hurry.is_final && taps_.first_absent()) leave(first_step(), "");
}

void ShardSession::end(const peer::End& end) {
  scheduler_.close(session());
  out_.add(action::CloseShard{session()});
  taps_.send_to_all(wire::Dismiss{end.reason});
  for (const auto& [rank, tap] : taps_.connected()) out_.add(action::ForgetTap{tap.connection});
  if (const auto absent = taps_.first_absent(); absent && (!steps_.empty() || end.is_cut_short)) {
    out_.add(action::Report{fmt::format(
        "rank {} never opened '{}', so none of its steps could be whole", *absent, stream())});
  }
}

}  // namespace jitstager::stager
