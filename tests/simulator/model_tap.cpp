#include "tests/simulator/model_tap.hpp"

#include <cmath>

#include "tests/simulator/job.hpp"
#include "tests/simulator/trace.hpp"

namespace jitstager::simulator {

using wire::WhenFull;

ModelTap::ModelTap(Context context, uint32_t simulation, uint32_t rank, uint32_t ranks)
    : context_(context),
      world_(context.world),
      disk_(context.disk),
      process_{fmt::format("tap {}.{}", simulation, rank)},
      id_(world_.random().next() | 1),
      rank_(rank),
      ranks_(ranks) {
  context.checker.note_tap(id_, simulation, rank, ranks);
  world_.after(process_, world_.random().between(0, context.scenario.timeout() / 20),
               [this] { open(); });
}

void ModelTap::kill() {
  if (!std::exchange(process_.is_alive, false)) return;
  world_.trace(process_, "ends");
  for (const auto& [step, pending] : pending_) context_.checker.note_given_up({id_, step});
  disk_.spill_owners.erase(id_);
  drop_link();
}

void ModelTap::break_connection() {
  if (link_ == nullptr) return;
  link_->is_broken = true;
  link_->stager->tell_broken(*link_);
  world_.send(process_, process_, link_->to_tap, [this, link = link_] { note_broken(*link); });
}

// ---- The simulation's thread ----

void ModelTap::open() {
  const auto has_other_ranks = [this](const auto& spill) {
    return spill.second.rank == 0 && spill.second.ranks != ranks_;
  };
  if (disk_.after_last_spill(rank_) > 0 || std::ranges::any_of(disk_.spills, has_other_ranks))
    earlier_steps_ = disk_.live_first_step().value_or(disk_.after_last_spill());
  world_.every(process_, context_.scenario.heartbeat_period(), [this] { beat(); });
  compute();
  turn();
}

void ModelTap::compute() {
  const double seconds = context_.scenario.step_seconds * world_.random().between(0.95, 1.05);
  world_.after(process_, seconds, [this] { begin_step(); });
}

void ModelTap::begin_step() {
  const Scenario& scenario = context_.scenario;
  if (world_.now() < stalled_until_)
    return world_.after(process_, stalled_until_ - world_.now() + 1e-6, [this] { begin_step(); });
  if (end_ == scenario.steps) {
    is_closing_ = true;
    waiting_since_ = world_.now();
    return turn();
  }
  follower_.start_step(end_);
  const wire::Version* version = follower_.version_for(end_);
  const bool cooks = version != nullptr && placement_ == wire::Placement::tap &&
                     (!scenario.has_features || (!scenario.launch.taps.same_step &&
                                                 features_step_ == follower_.index_of(end_)));
  cooked_as_ = cooks ? std::optional(follower_.index_of(end_)) : std::nullopt;
  using Kind = wire::Section::Kind;
  // All simulations have the same timesteps, so that only the taps' ids tell them apart.
  begun_ = {.stream = stream_name,
            .rank = rank_,
            .ranks = ranks_,
            .info = {.timestep = static_cast<int64_t>(100 * end_)},
            .version = cooks ? version->number : 0,
            .sections = {{.kind = cooks ? Kind::cooked_records : Kind::raw_records,
                          .schema = {{.name = "x", .type = wire::Type::f64}},
                          .rows = 1,
                          .records_in = 1}},
            .began = world_.now(),
            .tap = id_,
            .local_step = end_};
  if (!try_to_end_step()) waiting_since_ = world_.now();
  turn();
}

bool ModelTap::try_to_end_step() {
  const auto has_buffer = [](const auto& entry) { return !entry.second.frame.dropped; };
  const bool is_full = std::ranges::count_if(pending_, has_buffer) >= context_.scenario.buffers;
  if (is_full && when_full_ == WhenFull::wait) return false;
  Pending pending{*std::exchange(begun_, std::nullopt), is_full && when_full_ == WhenFull::spill};
  if (is_full && when_full_ == WhenFull::drop) {
    pending.frame.dropped = true;
    pending.frame.remark = wire::dropped_when_full_remark;
    pending.frame.sections.clear();
    context_.checker.note_given_up({id_, end_});
  }
  world_.trace(process_, "ends its step {} with operator {}", end_, pending.frame.version);

  context_.checker.note_ended({id_, end_}, cooked_as_);
  pending_[end_++] = std::move(pending);
  waiting_since_.reset();
  compute();
  return true;
}

// ---- The progress thread ----

void ModelTap::beat() {
  if (waiting_since_)
    context_.checker.check_wait(process_, std::max(*waiting_since_, last_relief_));
  if (link_ != nullptr) send(wire::Heartbeat{});
  check_deadlines();
  turn();
}

void ModelTap::turn() {
  if (mode_ == Mode::spilling) spill_all();
  if (mode_ == Mode::connected) {
    speak();
  } else {
    const bool is_empty = pending_.empty() && spilled_.empty();
    if (is_closing_ && is_empty && (link_ == nullptr || mode_ == Mode::spilling)) return kill();
    search();
    if (is_closing_ && mode_ == Mode::spilling && (link_ == nullptr || link_->job == failed_job_))
      return kill();
  }
  if (begun_ && try_to_end_step()) turn();
}

void ModelTap::search() {
  Job* job = disk_.contact;
  if (job == nullptr || (link_ != nullptr && link_->job == job && !has_link_failed_)) return;
  if (mode_ == Mode::spilling && job == failed_job_ && (is_closing_ || world_.now() < retry_at_))
    return;
  const wire::TapSettings& settings = context_.scenario.launch.taps;
  placement_ = settings.placement;
  when_full_ = settings.when_full == WhenFull::drop ? WhenFull::drop : WhenFull::wait;
  if (mode_ == Mode::spilling) number_steps_alone();
  wire::Hello hello{.stream = stream_name,
                    .rank = rank_,
                    .ranks = ranks_,
                    .opens_alone = opens_alone_ && !has_connected_,
                    .tap = id_,
                    .local_step = oldest_};
  if (first_step_) hello.resume_step = *first_step_ + oldest_;
  drop_link();
  link_ = &job->connect(*this, rank_, ranks_);
  has_link_failed_ = has_told_waiting_ = has_told_close_ = false;
  last_heard_ = world_.now();
  send(hello);
}

void ModelTap::speak() {
  spill([this](const Pending& pending) {
    const uint64_t step = pending.frame.local_step;
    return step < oldest_ || (step >= next_offer_ && pending.overflows);
  });
  settle(oldest_);
  when_full_ = spilled_.empty() ? context_.scenario.launch.taps.when_full : WhenFull::spill;
  const bool is_waiting = waiting_since_.has_value();
  if (std::exchange(has_told_waiting_, is_waiting) != is_waiting) send(wire::Waiting{is_waiting});
  for (; next_offer_ < end_; ++next_offer_) send(block(next_offer_));
  if (is_closing_ && !std::exchange(has_told_close_, true)) send(wire::Close{});
}

void ModelTap::connect(const wire::OperatorSchedule& schedule) {
  has_connected_ = true;
  first_step_ = schedule.first_step - schedule.first_local_step;
  for (const wire::StepRange& steps : schedule.stored) forget_stored(steps);
  if (mode_ == Mode::spilling) spill_all();
  spill([&](const Pending& one) { return one.frame.local_step < schedule.first_local_step; });
  settle(schedule.first_local_step);
  next_offer_ = schedule.first_local_step;
  mode_ = Mode::connected;
  last_progress_ = last_relief_ = world_.now();
}

void ModelTap::receive(const Link& link, const wire::Message& message) {
  if (!is_on(link) || link.is_broken) return;
  last_heard_ = world_.now();
  handle(message);
  if (!std::holds_alternative<wire::Heartbeat>(message)) turn();
}

void ModelTap::note_broken(const Link& link) {
  if (is_on(link)) has_link_failed_ = true;
}

void ModelTap::handle(const wire::Message& message) {
  if (const auto* heartbeat = std::get_if<wire::Heartbeat>(&message)) {
    last_progress_ = std::max(last_progress_, world_.now() - heartbeat->idle);
    return;
  }
  if (world_.traces()) world_.trace(process_, "gets {}", text_of(message));
  if (const auto* schedule = std::get_if<wire::OperatorSchedule>(&message)) {
    if (mode_ != Mode::connected) connect(*schedule);
    if (const auto fence = follower_.follow(*schedule)) send(*fence);
  } else if (const auto* update = std::get_if<wire::FeatureUpdate>(&message)) {
    features_step_ = from_binary(update->feature_set).at("step").get<uint64_t>();
  } else if (const auto* tuning = std::get_if<wire::Tuning>(&message)) {
    placement_ = tuning->placement;
  } else if (const auto* question = std::get_if<wire::Question>(&message)) {
    if (block(question->step - *first_step_).dropped) return give_up("its block is gone");
    send(wire::Reply{question->step, to_binary(counts_of_one_block())});
  } else if (const auto* release = std::get_if<wire::Release>(&message)) {
    const uint64_t step = release->step - *first_step_;
    if (release->is_stored) forget_stored({step, step + 1});
    settle(step + 1);
    last_progress_ = world_.now();
    failures_ = 0;
  } else if (const auto* dismissal = std::get_if<wire::Dismiss>(&message)) {
    give_up(dismissal->reason);
  }
}

void ModelTap::check_deadlines() {
  const auto is_stuck = [this](double since) {
    return world_.now() - since > context_.scenario.timeout();
  };
  if (link_ != nullptr && mode_ != Mode::searching && (has_link_failed_ || is_stuck(last_heard_))) {
    give_up("its stager is lost");
  } else if (waiting_since_ && is_stuck(std::max(*waiting_since_, last_progress_)) &&
             (mode_ != Mode::spilling || link_ != nullptr)) {
    give_up("it has waited for too long");
  }
}

void ModelTap::give_up(const std::string& reason) {
  world_.trace(process_, "gives up: {}", reason);
  if (link_ != nullptr) failed_job_ = link_->job;
  retry_at_ = world_.now() +
              std::ldexp(std::min(context_.scenario.timeout(), 4.0), std::min(failures_++, 6));
  drop_link();
  mode_ = Mode::spilling;
  if (when_full_ == WhenFull::spill) when_full_ = WhenFull::wait;
}

void ModelTap::drop_link() {
  Link* link = std::exchange(link_, nullptr);
  if (link != nullptr && context_.scenario.notices_deaths) link->stager->tell_broken(*link);
}

void ModelTap::send(wire::Message message) {
  world_.send(process_, link_->stager->process(), link_->to_stager,
              [link = link_, message = std::move(message)]() mutable {
                link->stager->receive(*link, std::move(message));
              });
}

void ModelTap::number_steps_alone() {
  if (first_step_) return;
  first_step_ = std::max({earlier_steps_, disk_.after_last_spill(rank_),
                          disk_.lost_steps.empty() ? 0 : *disk_.lost_steps.rbegin() + 1,
                          disk_.steps.empty() ? 0 : disk_.steps.rbegin()->first + 1});
  opens_alone_ = true;
}

void ModelTap::spill_all() {
  if (pending_.empty() && spilled_.empty()) return;
  number_steps_alone();
  spill([](const Pending& /*pending*/) { return true; });
}

// ---- The backlog ----

void ModelTap::spill(const std::function<bool(const Pending&)>& chosen) {
  for (auto entry = pending_.begin(); entry != pending_.end();) {
    const uint64_t step = entry->first;
    if (!chosen((entry++)->second)) continue;
    if (context_.is_disk_full()) {
      world_.trace(process_, "cannot spill its step {}", step);
      disk_.lost_steps.insert(*first_step_ + step);
      context_.checker.note_given_up({id_, step});
    } else {
      world_.trace(process_, "spills its step {} as step {}", step, *first_step_ + step);
      disk_.spill_owners.try_emplace(id_, *first_step_);
      disk_.spills[{id_, step}] = block(step);
      spilled_.insert(step);
    }
    free_block(step);
  }
}

wire::Frame ModelTap::block(uint64_t step) const {
  wire::Frame frame{.stream = stream_name,
                    .rank = rank_,
                    .ranks = ranks_,
                    .dropped = true,
                    .tap = id_,
                    .local_step = step};
  if (pending_.contains(step)) {
    frame = pending_.at(step).frame;
  } else if (spilled_.contains(step) && disk_.spills.contains({id_, step})) {
    frame = disk_.spills.at({id_, step});
    frame.spill_path = "spilled";
  }
  frame.step = *first_step_ + step;
  return frame;
}

void ModelTap::forget_stored(wire::StepRange steps) {
  for (uint64_t step = steps.first; step < steps.end; ++step) {
    context_.checker.note_acknowledged({id_, step});
    if (spilled_.erase(step) > 0) disk_.spills.erase({id_, step});
    free_block(step);
  }
}

void ModelTap::settle(uint64_t end) {
  oldest_ = std::max(oldest_, end);
  while (!pending_.empty() && pending_.begin()->first < end) free_block(pending_.begin()->first);
  spilled_.erase(spilled_.begin(), spilled_.lower_bound(end));
}

void ModelTap::free_block(uint64_t step) {
  if (pending_.erase(step) > 0) last_progress_ = last_relief_ = world_.now();
}

}  // namespace jitstager::simulator
