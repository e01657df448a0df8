#include "stager/protocol/leader_session.hpp"

#include <fmt/format.h>

#include <numeric>

#include "stager/protocol/subtree_reports.hpp"

namespace jitstager::stager {
namespace {

/// Sends Open, which must come before anything that the feature coordinator sends.
uint64_t announce_session(uint64_t id, const event::ResumePointFound& opening, Outbox& out) {
  out.add(action::PublishSettled{opening.stream, opening.start.first_step});
  out.to_all(peer::Open{id, opening.stream, opening.ranks, opening.start, opening.versions});
  return id;
}

}  // namespace

LeaderSession::LeaderSession(uint64_t id, const event::ResumePointFound& opening,
                             const Launch& launch, const PlacementSetting& setting, Outbox& out)
    : launch_(launch),
      out_(out),
      id_(announce_session(id, opening, out)),
      stream_(opening.stream),
      ranks_(opening.ranks),
      stagers_with_taps_(std::min(opening.ranks, out.stagers)),
      reporters_(count_reporters(0, out.stagers, opening.ranks)),
      versions_(opening.versions),
      next_step_(opening.start.first_step),
      next_features_(next_step_),
      next_decision_(next_step_),
      features_(id, opening, launch, setting, out) {}

uint64_t LeaderSession::frontier() const {
  return cooked_.empty() ? next_step_ : cooked_.rbegin()->first + 1;
}

StepState LeaderSession::oldest_step() const {
  if (is_writing_) return {StepPhase::storing};
  if (windows_.first_undecided() == next_step_)
    return {StepPhase::finding_features,
            fmt::format("step {}, which may fire the trigger", next_features_)};
  const std::optional<uint32_t> stager = features_.awaited_stager();
  return {
      StepPhase::finding_features,
      stager ? fmt::format("stager {}, or one below it, to count for a quantile", *stager) : ""};
}

void LeaderSession::add_version(const wire::Version& version) { versions_.push_back(version); }

void LeaderSession::request(const wire::SimulationRequests& more) {
  const wire::SimulationRequests all{requests_.stop || more.stop,
                                     more.interval > 0 ? more.interval : requests_.interval};
  if (std::exchange(requests_, all) != all) out_.to_all(peer::Requested{id_, all});
}

void LeaderSession::send_operators(uint64_t swap) {
  versions_ = versions_from(versions_, next_step_);
  std::erase_if(raw_steps_, [this](uint64_t step) { return step < next_step_; });
  is_fenced_ = swap != 0;
  out_.to_all(peer::NewOperators{id_, versions_, swap, follows_cut_off_, raw_steps_});
}

void LeaderSession::hear(uint32_t /*stager*/, const peer::Began& began) {
  features_.note_first_timestep(began.timestep);
}

void LeaderSession::hear(uint32_t stager, const peer::StepCooked& cooked) {
  cooked_[cooked.metadata.summary.step][stager] = cooked;
  if (cooked.metadata.summary.step + 1 == frontier())
    last_timestep_ = cooked.metadata.summary.timestep;
}

void LeaderSession::hear(uint32_t stager, const peer::RangesCounted& counted) {
  features_.hear(stager, counted);
}

void LeaderSession::hear(uint32_t /*stager*/, const peer::Hurry& hurry) {
  if (hurry.end <= hurried_) return;
  hurried_ = hurry.end;
  out_.to_all(peer::Hurry{.session = id_, .end = hurry.end, .is_passed_on = true});
}

void LeaderSession::hear(uint32_t stager, const peer::Leave& leave) {
  end_ = std::min(end_, leave.end);
  begun_after_end_.insert(leave.beyond.begin(), leave.beyond.end());
  if (is_halting_) {
    halted_stagers_.insert(stager);
    return out_.to_stager(stager,
                          peer::Hurry{.session = id_, .end = UINT64_MAX, .is_passed_on = true});
  }
  if (leave.failure.empty() || !failure_.empty()) return;
  out_.to_all(
      peer::Hurry{.session = id_, .end = UINT64_MAX, .is_final = true, .is_passed_on = true});
  failure_ = leave.failure;
  expects_restart_ = leave.lost_a_tap && launch_.waits_for_lost_taps;
  out_.add(
      action::Report{failure_ + (expects_restart_ ? "; waiting for the stream to open again" : ""),
                     !expects_restart_});
}

void LeaderSession::on(const event::FeaturesRecalled& recalled, double /*now*/) {
  features_.note_recalled();
  if (recalled.failure.empty()) return features_.publish(recalled.features);
  out_.to_stager(
      0, peer::Leave{id_,
                     next_step_,
                     {},
                     fmt::format("'{}' cannot be continued: {}", stream_, recalled.failure)});
}

bool LeaderSession::advance(double now) {
  // The next session resumes after what is stored, so this one cannot end while that may change.
  if (features_.is_recovering()) return true;
  take_decisions();
  if (!is_writing_ && next_step_ >= end_) {
    if (is_halting_ && halted_stagers_.size() < out_.stagers) return true;
    end();
    return false;
  }
  if (!is_writing_) reserve_early();
  store_if_ready();
  const bool is_due = windows_.first_undecided() || (next_features_ == next_step_ && !is_writing_);
  const auto parts = cooked_.find(next_features_);
  if (is_due && next_features_ < end_ && parts != cooked_.end() &&
      parts->second.size() == reporters_ && features_.is_free())
    find_features(now);
  return true;
}

void LeaderSession::take_decisions() {
  if (const auto undecided = windows_.first_undecided(); undecided && next_features_ >= end_) {
    // If the stream was cut short, a step that its taps spill may yet fire, so `recover` must
    // decide.
    if (is_halting_ || !failure_.empty()) {
      end_ = std::min(end_, *undecided);
    } else {
      windows_.close();
    }
  }
  for (; const std::optional<bool> is_quiet = windows_.take_is_quiet(next_decision_);
       ++next_decision_) {
    StoreRequest& request = *found_.at(next_decision_);
    request.step_features.is_quiet = *is_quiet;
    if (request.metadata.is_held) out_.to_all(peer::Decided{id_, next_decision_, *is_quiet});
  }
}

void LeaderSession::store_if_ready() {
  if (is_writing_ || next_step_ >= std::min(next_decision_, end_) ||
      std::ranges::any_of(cooked_.at(next_step_),
                          [](const auto& part) { return part.second.metadata.is_held; }))
    return;
  std::shared_ptr<StoreRequest> request = found_.extract(next_step_).mapped();
  if (request->metadata.is_held) {
    const double deliberated = request->metadata.timing.deliberated;
    gather(next_step_, *request);
    request->metadata.timing.deliberated = deliberated;
  }
  request->early = std::exchange(early_, std::nullopt);
  is_writing_ = true;
  out_.to_stager(0, peer::Store{id_, next_step_, ++out_.last_job, std::move(request)});
}

/// Blocks can be written as they are pulled only if all stagers want that, and their rows go to the
/// file unchanged.
void LeaderSession::hear(uint32_t /*stager*/, const peer::StepOffered& offered) {
  peer::StepOffered& all = offered_[offered.step];
  all.stagers += offered.stagers;
  all.rows.insert(offered.rows.begin(), offered.rows.end());
  if (all.stagers < stagers_with_taps_) return;
  follows_cut_off_ = false;
  const size_t willing = all.rows.size();
  uint64_t rows = 0;
  for (const auto& [from, report] : all.rows) rows += report.summary.records_out;
  const wire::Operator& op = version_at(versions_, offered.step).op;
  if (willing == all.stagers && rows > 0 && launch_.layout == Launch::Layout::steps &&
      launch_.stores && !launch_.spans_hosts &&
      launch_.storage.compression == files::Compression::none && op.transforms.empty() &&
      !op.has_no_fields() && !op.may_have_trigger() &&
      std::ranges::none_of(versions_, [](const wire::Version& version) {
        return version.awaited_timestep.has_value();
      })) {
    return;
  }
  if (willing > 0) out_.to_all(peer::Place{id_, offered.step});
  offered_.erase(offered.step);
}

void LeaderSession::reserve_early() {
  const auto reports = offered_.find(next_step_);
  if (reports == offered_.end() || reports->second.stagers < stagers_with_taps_) return;
  std::optional<StepMetadata> rows;
  early_rows_.clear();
  for (const auto& [stager, report] : reports->second.rows) {
    early_rows_[stager] = rows ? rows->summary.records_out : 0;
    append(rows, report);
  }
  offered_.erase(reports);
  if (!rows->problem.empty()) return out_.to_all(peer::Place{id_, next_step_});
  is_writing_ = true;
  out_.add(action::Reserve{id_, std::move(*rows)});
}

void LeaderSession::on(const event::Reserved& reserved, double /*now*/) {
  is_writing_ = false;
  if (!reserved.failure.empty()) return fail(reserved.failure);
  early_ = reserved.reservation;
  for (const auto& [stager, row] : early_rows_)
    out_.to_stager(stager, peer::Place{id_, next_step_, early_, row});
}

void LeaderSession::gather(uint64_t step, StoreRequest& request) const {
  peer::StepCooked joined = join_reports(cooked_.at(step));
  std::vector<uint64_t>& firsts = request.first_rows = std::vector<uint64_t>(out_.stagers + 1);
  for (const auto& [stager, rows] : joined.rows) firsts[stager + 1] = rows;
  std::partial_sum(firsts.begin(), firsts.end(), firsts.begin());
  request.metadata = std::move(joined.metadata);
}

void LeaderSession::find_features(double now) {
  request_ = std::make_shared<StoreRequest>();
  gather(next_features_, *request_);
  if (!request_->metadata.is_only_summarised)
    request_->metadata.summary.triggered_by_hand = std::exchange(is_fired_by_hand_, false);
  reduction_began_ = now;
  // A swap that is under way sends the operators as it ends.
  if (begin_awaited(versions_, next_features_, request_->metadata.summary.timestep)) {
    after_begun_ = next_features_ + 1;
    if (!is_fenced_) send_operators(0);
  }
  features_.reduce(request_, version_at(versions_, next_features_));
}

void LeaderSession::on(const event::FeaturesReduced& reduced, double now) {
  if (!reduced.failure.empty()) return fail(reduced.failure);
  if (!features_.take_result(reduced)) return;
  const bool is_own = reduced.features.feature_set.is_own;
  if (!is_own) windows_.add(next_features_, reduced.features.trigger);
  features_.publish(reduced.features.feature_set, windows_.first_undecided().has_value());
  if (is_own) {
    // The blocks that have had only the summary pass are now cooked, and reported again.
    std::erase_if(cooked_[next_features_],
                  [](const auto& part) { return part.second.metadata.is_only_summarised; });
    return;
  }
  if (reduced.features.asks_to_stop) request({.stop = true});
  request_->step_features = reduced.features;
  request_->metadata.timing.deliberated = now - reduction_began_;
  features_.observe(request_->metadata, stagers_with_taps_);
  found_[next_features_++] = std::move(request_);
  take_decisions();
  store_if_ready();
}

void LeaderSession::on(const event::Stored& stored, double /*now*/) {
  is_writing_ = false;
  if (!stored.failure.empty()) return fail(stored.failure);
  out_.to_all(peer::Settled{id_, next_step_, !stored.is_gap});
  cooked_.erase(next_step_++);
  out_.add(action::PublishSettled{stream_, next_step_});
  if (launch_.keep_last > 0)
    out_.to_stager(
        0, peer::RunMaintenance{++out_.last_job, {MaintenanceJob::Kind::trim, {{stream_, {}}}}});
}

void LeaderSession::fail(const std::string& cause) {
  failure_ = fmt::format("step {} of '{}' cannot be stored: {}", next_step_, stream_, cause);
  out_.add(action::Report{failure_, true});
  end_ = next_step_;
}

void LeaderSession::end() {
  std::string reason =
      is_halting_ ? "the stagers were told to stop" : "another rank has closed the stream";
  if (!failure_.empty()) reason = failure_;
  // Taps that still live will spill these steps, and a recovered step's file overrides its gap.
  std::map<uint64_t, int64_t> unstored(begun_after_end_.lower_bound(next_step_),
                                       begun_after_end_.end());
  for (const auto& [step, parts] : cooked_) {
    if (!parts.empty()) unstored[step] = parts.begin()->second.metadata.summary.timestep;
  }
  action::CloseSession close{id_};
  for (const auto& [step, timestep] : unstored)
    close.gaps.push_back(
        {stream_, step, timestep, "it was not whole when the stream ended: " + reason});
  out_.add(std::move(close));
  out_.to_all(peer::End{id_, reason, !unstored.empty()});
}

}  // namespace jitstager::stager
