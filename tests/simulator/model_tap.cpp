#include "tests/simulator/model_tap.hpp"

#include "tests/simulator/job.hpp"
#include "tests/simulator/model_snippet.hpp"
#include "tests/simulator/trace.hpp"

namespace jitstager::simulator {

using wire::WhenFull;

namespace {

/// All simulations have the same timesteps, so that only the taps' ids tell them apart.
int64_t timestep_of(uint64_t step) { return static_cast<int64_t>(100 * step); }

}  // namespace

template <class Event>
void ModelTap::tell_session(const Event& event) {
  for (const tap::Action& action : session_.handle(event, world_.now())) carry_out(action);
}

ModelTap::ModelTap(Context context, uint32_t simulation, uint32_t rank, uint32_t ranks)
    : context_(context),
      world_(context.world),
      disk_(context.disk),
      process_{fmt::format("tap {}.{}", simulation, rank)},
      id_(world_.random().next() | 1),
      rank_(rank),
      ranks_(ranks),
      session_({stream_name, rank, ranks, id_}, "out", UINT32_MAX) {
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
  tap::event::Opened opened;
  if (disk_.contact != nullptr) opened.contact = contact_of(*disk_.contact);
  tell_session(opened);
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
  follower_.start_step(end_, timestep_of(end_));
  const wire::Version* version = follower_.version_for(end_);
  const bool cooks = version != nullptr && placement_ == wire::Placement::tap &&
                     (!scenario.has_features || (!scenario.launch.taps.same_step &&
                                                 !scenario.remembers && has_features_for(end_)));
  cooked_as_ = cooks ? std::optional(follower_.index_of(end_)) : std::nullopt;
  begun_ = {.stream = stream_name,
            .rank = rank_,
            .ranks = ranks_,
            .info = {.timestep = timestep_of(end_)},
            .sections = {{.kind = wire::Section::Kind::raw_records,
                          .schema = {{.name = "x", .type = wire::Type::f64}},
                          .rows = 1,
                          .records_in = 1}},
            .began = world_.now(),
            .tap = id_,
            .local_step = end_};
  if (cooks) cook(*begun_, version->number);
  if (!try_to_end_step()) waiting_since_ = world_.now();
  turn();
}

void ModelTap::cook(wire::Frame& frame, uint32_t version) const {
  frame.version = version;
  frame.sections[0].kind = wire::Section::Kind::cooked_records;
  if (context_.scenario.has_features)
    frame.sections.push_back({.kind = wire::Section::Kind::subjects});
}

bool ModelTap::try_to_end_step() {
  const auto has_buffer = [](const auto& entry) { return !entry.second.frame.dropped; };
  const bool is_full = std::ranges::count_if(pending_, has_buffer) >= context_.scenario.buffers;
  if (is_full && session_.when_full() == WhenFull::wait) return false;
  Pending pending{*std::exchange(begun_, std::nullopt),
                  is_full && session_.when_full() == WhenFull::spill};
  if (is_full && session_.when_full() == WhenFull::drop) {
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
  tap::event::Listened listened{.patience = context_.scenario.timeout()};
  if (link_ != nullptr) listened.link = {"its stager", last_heard_, has_link_failed_};
  if (waiting_since_) listened.waiting_since = std::max(*waiting_since_, last_freed_);
  tell_session(listened);
  turn();
}

void ModelTap::turn() {
  if (!process_.is_alive) return;
  for (; backlog_end_ < end_ && work_on_held(backlog_end_); ++backlog_end_) {
    if (const wire::Frame& frame = pending_.at(backlog_end_).frame;
        context_.scenario.before && frame.version != 0 && !frame.dropped)
      tell_session(tap::event::AwaitsTrigger{backlog_end_});
  }
  tap::event::Tick tick{
      .end = backlog_end_,
      .has_blocks_in_memory = !pending_.empty() && pending_.begin()->first < backlog_end_,
      .has_files = !spilled_.empty(),
      .is_closing = is_closing_ && backlog_end_ == end_,
      .is_pressed = waiting_since_ && !is_closing_};
  for (const auto& [step, pending] : pending_) {
    if (pending.overflows && step < backlog_end_) tick.unfit_to_offer.push_back(step);
  }
  const bool is_waiting = waiting_since_.has_value();
  if (session_.mode() == tap::TapSession::Mode::connected &&
      std::exchange(has_told_waiting_, is_waiting) != is_waiting)
    send(wire::Waiting{is_waiting});
  tell_session(tick);
  if (begun_ && try_to_end_step()) turn();
}

bool ModelTap::work_on_held(uint64_t step) {
  const Scenario& scenario = context_.scenario;
  wire::Frame& frame = pending_.at(step).frame;
  const bool needs_own =
      scenario.has_features && (scenario.launch.taps.same_step || scenario.remembers);
  const bool has_waited_too_long =
      waiting_since_ &&
      world_.now() - std::max(*waiting_since_, last_freed_) > scenario.timeout() / 4;
  // A real tap also lets go of a block whose kernel fails or takes too long.
  if (frame.version != 0 || frame.dropped || !(needs_own || scenario.before) ||
      has_waited_too_long || session_.mode() != tap::TapSession::Mode::connected ||
      placement_ != wire::Placement::tap || follower_.goes_raw(step) ||
      world_.random().chance(0.02))
    return true;
  const wire::Version* version = follower_.version_for(step);
  if (version == nullptr ||
      (scenario.has_features && !(are_features_current_ && has_features_for(step))))
    return false;
  const features::Pass pass = needs_own ? pass_with(scenario, *features_) : features::Pass::final;
  if (last_pass_ && last_pass_->first == step &&
      (last_pass_->second == pass ||
       (scenario.remembers && remembered_step_ != follower_.index_of(step))))
    return false;
  wire::Frame passed = block(step);
  cook(passed, version->number);
  if (scenario.remembers)
    passed.summary = to_binary(remember(passed, pass, *features_, &remembered_));
  if (pass != features::Pass::final) {
    last_pass_ = {step, pass};
    send(wire::Held{passed, true, pass == features::Pass::ids});
    return false;
  }
  frame = std::move(passed);
  context_.checker.note_ended({id_, step}, follower_.index_of(step));
  return true;
}

wire::Contact ModelTap::contact_of(Job& job) {
  auto known = std::ranges::find(jobs_, &job, &decltype(jobs_)::value_type::second);
  if (known == jobs_.end()) known = jobs_.emplace(std::to_string(jobs_.size()), &job).first;
  wire::Contact contact{.settings = context_.scenario.launch.taps};
  contact.key = known->first;
  contact.addresses.resize(job.size());
  return contact;
}

void ModelTap::carry_out(const tap::Action& action) {
  namespace act = tap::action;
  if (std::holds_alternative<act::ReadContact>(action)) {
    tap::event::ContactRead read;
    if (disk_.contact != nullptr) read.contact = contact_of(*disk_.contact);
    tell_session(read);
  } else if (const auto* inspect = std::get_if<act::InspectRun>(&action)) {
    tap::event::RunInspected run{"the run"};
    if (inspect->wants_first_unused_step) run.first_unused_step = first_unused_step();
    tell_session(run);
  } else if (std::holds_alternative<act::ChooseFirstStep>(action)) {
    tell_session(tap::event::FirstStepChosen{first_unused_step()});
  } else if (const auto* configure = std::get_if<act::Configure>(&action)) {
    placement_ = configure->settings.placement;
  } else if (const auto* connect = std::get_if<act::Connect>(&action)) {
    drop_link();
    link_ = &jobs_.at(connect->contact.key)->connect(*this, rank_, ranks_);
    has_link_failed_ = has_told_waiting_ = has_told_close_ = are_features_current_ = false;
    last_heard_ = world_.now();
    send(connect->hello);
  } else if (std::holds_alternative<act::StartOver>(action)) {
    last_relief_ = world_.now();
    last_pass_.reset();
    remembered_ = {};
    remembered_step_.reset();
  } else if (std::holds_alternative<act::Disconnect>(action)) {
    world_.trace(process_, "gives its stagers up");
    drop_link();
  } else if (const auto* offer = std::get_if<act::Offer>(&action)) {
    wire::Frame frame = block(offer->step);
    if (offer->is_quiet && !frame.dropped) frame.sections[0].rows = 0;
    send(frame);
  } else if (const auto* held = std::get_if<act::ReportHeld>(&action)) {
    send(wire::Held{block(held->step)});
  } else if (const auto* ended = std::get_if<act::SendEnded>(&action)) {
    send(wire::Ended{*session_.first_step() + ended->end});
  } else if (std::holds_alternative<act::SendClose>(action)) {
    if (!std::exchange(has_told_close_, true)) send(wire::Close{});
  } else if (const auto* spilling = std::get_if<act::Spill>(&action)) {
    spill(spilling->steps);
  } else if (const auto* stored = std::get_if<act::ForgetStored>(&action)) {
    forget_stored(stored->steps);
  } else if (const auto* settled = std::get_if<act::Settle>(&action)) {
    settle(settled->end);
  } else if (std::holds_alternative<act::Stop>(action)) {
    kill();
  }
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
    return tell_session(*heartbeat);
  }
  if (world_.traces()) world_.trace(process_, "gets {}", text_of(message));
  if (const auto* schedule = std::get_if<wire::OperatorSchedule>(&message)) {
    tell_session(*schedule);
    if (const auto fence = follower_.follow(*schedule)) send(*fence);
  } else if (const auto* update = std::get_if<wire::FeatureUpdate>(&message)) {
    features_ = from_binary(update->feature_set).get<features::FeatureSet>();
    are_features_current_ = true;
  } else if (const auto* rows = std::get_if<wire::RememberedRows>(&message)) {
    remembered_ = remembered_.updated(from_binary(rows->update), 0);
    remembered_step_ = rows->step;
  } else if (const auto* decision = std::get_if<wire::Decision>(&message)) {
    tell_session(*decision);
  } else if (const auto* tuning = std::get_if<wire::Tuning>(&message)) {
    placement_ = tuning->placement;
  } else if (const auto* question = std::get_if<wire::Question>(&message)) {
    if (block(question->step - *session_.first_step()).dropped)
      return tell_session(tap::event::Failed{"its block is gone"});
    send(wire::Reply{question->step, to_binary(counts_of_one_block())});
  } else if (const auto* release = std::get_if<wire::Release>(&message)) {
    tell_session(*release);
  } else if (const auto* dismissal = std::get_if<wire::Dismiss>(&message)) {
    tell_session(*dismissal);
  }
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

uint64_t ModelTap::first_unused_step() const {
  return std::max({earlier_steps_, disk_.after_last_spill(rank_),
                   disk_.lost_steps.empty() ? 0 : *disk_.lost_steps.rbegin() + 1,
                   disk_.steps.empty() ? 0 : disk_.steps.rbegin()->first + 1});
}

// ---- The backlog ----

void ModelTap::spill(wire::StepRange steps) {
  for (uint64_t step = steps.first; step < std::min(steps.end, backlog_end_); ++step) {
    if (!pending_.contains(step)) continue;
    if (context_.is_disk_full()) {
      world_.trace(process_, "cannot spill its step {}", step);
      disk_.lost_steps.insert(*session_.first_step() + step);
      context_.checker.note_given_up({id_, step});
    } else {
      world_.trace(process_, "spills its step {} as step {}", step, *session_.first_step() + step);
      disk_.spill_owners.try_emplace(id_, *session_.first_step());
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
                    .info = {.timestep = timestep_of(step)},
                    .dropped = true,
                    .tap = id_,
                    .local_step = step};
  if (pending_.contains(step)) {
    frame = pending_.at(step).frame;
  } else if (spilled_.contains(step) && disk_.spills.contains({id_, step})) {
    frame = disk_.spills.at({id_, step});
    frame.spill_path = "spilled";
  }
  frame.step = *session_.first_step() + step;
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
  while (!pending_.empty() && pending_.begin()->first < std::min(end, backlog_end_))
    free_block(pending_.begin()->first);
  spilled_.erase(spilled_.begin(), spilled_.lower_bound(end));
}

void ModelTap::free_block(uint64_t step) {
  if (pending_.erase(step) > 0) last_freed_ = last_relief_ = world_.now();
}

}  // namespace jitstager::simulator
