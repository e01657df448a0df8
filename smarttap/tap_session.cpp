#include "smarttap/tap_session.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <utility>

namespace jitstager::tap {
namespace {

constexpr double search_period = 0.1;
/// While spilling, which may go on for days with every rank reading the one contact file.
constexpr double slow_search_period = 0.5;
/// What all ranks of a stream together aim at.
constexpr double searches_per_second = 2000;

bool has_stagers(const wire::Contact& contact) { return !contact.addresses.empty(); }

}  // namespace

double TapSession::longest_wait() const {
  if (has_no_stagers_) return 60;
  if (mode_ == Mode::connected) return 1;
  return link_key_ || mode_ == Mode::searching ? search_period : slow_search_period;
}

void TapSession::on(const event::Opened& opened) {
  if (!opened.contact) return;
  if (has_stagers(*opened.contact)) return configure(*opened.contact);
  on(event::ContactRead{opened.contact});
}

void TapSession::on(const event::Tick& tick) {
  tick_ = tick;
  advance();
}

void TapSession::advance() {
  if (mode_ == Mode::connected) return offer();
  if (mode_ == Mode::spilling && tick_.has_blocks_in_memory) {
    if (!first_step_) return actions_.push_back(action::ChooseFirstStep{});
    actions_.emplace_back(action::Spill{{0, tick_.end}, std::exchange(reason_for_spilling_, {})});
  }
  if (has_no_stagers_) settle(tick_.end);
  const bool is_empty = !tick_.has_blocks_in_memory && !tick_.has_files;
  if (tick_.is_closing &&
      (has_no_stagers_ || (is_empty && (!link_key_ || mode_ == Mode::spilling))))
    return actions_.push_back(action::Stop{});
  if (!has_no_stagers_) search();
}

void TapSession::offer() {
  // The stagers may have passed over steps that the simulation had yet to make.
  if (tick_.has_blocks_in_memory) {
    actions_.emplace_back(action::Spill{{0, oldest_}});
    settle(oldest_);
  }
  bool has_files = tick_.has_files;
  for (const uint64_t step : tick_.unfit_to_offer) {
    if (step < next_offer_) continue;
    actions_.emplace_back(action::Spill{{step, step + 1}});
    has_files = true;
  }
  // A backlog on disk is no reason to hold the simulation up.
  when_full_ = has_files ? wire::WhenFull::spill : settings_.when_full;

  // Offers go in order, so only the newest blocks can be held.
  uint64_t first_held = tick_.end;
  while (first_held > next_offer_ && awaiting_trigger_.contains(first_held - 1) &&
         !is_quiet_.contains(first_held - 1))
    --first_held;
  for (; next_offer_ < first_held; ++next_offer_) {
    // A block that is offered must stay where it is, so one that may wait for long goes to a file
    // first.
    if (waits_for_later_steps(next_offer_)) {
      actions_.emplace_back(action::Spill{{next_offer_, next_offer_ + 1}});
    } else if (next_offer_ >= oldest_ + most_offers_ && !is_quiet_.contains(next_offer_)) {
      return;
    }
    const auto decided = is_quiet_.find(next_offer_);
    actions_.emplace_back(
        action::Offer{next_offer_, is_mapped_, decided != is_quiet_.end() && decided->second});
  }
  for (next_report_ = std::max(next_report_, first_held); next_report_ < tick_.end; ++next_report_)
    actions_.emplace_back(action::ReportHeld{next_report_});
  for (uint64_t step = first_held; tick_.is_pressed && step < tick_.end; ++step) {
    if (waits_for_later_steps(step)) actions_.emplace_back(action::Spill{{step, step + 1}});
  }
  if (!tick_.is_closing) return;
  if (next_offer_ >= tick_.end) return actions_.push_back(action::SendClose{});
  if (!std::exchange(has_sent_end_, true)) actions_.emplace_back(action::SendEnded{tick_.end});
}

bool TapSession::waits_for_later_steps(uint64_t step) const {
  return !is_quiet_.contains(step) &&
         version_at(versions_, *first_step_ + step).op.steps_of("before") > 0;
}

void TapSession::search() {
  const bool is_last_chance =
      tick_.is_closing && mode_ == Mode::spilling && !link_key_ && std::isfinite(next_search_);
  if (now_ < next_search_ && !is_last_chance) return stop_unless_stagers_are_untried();
  if (!searching_since_) searching_since_ = now_;
  // Each rank asks the file system's metadata server, so many ranks and long waits make the pauses
  // longer. Stagers wait for a tap for the whole timeout, in which it must find them.
  const double shortest = mode_ == Mode::searching ? search_period : slow_search_period;
  const double wanted =
      std::max(identity_.ranks / searches_per_second, (now_ - *searching_since_) / 20);
  next_search_ = now_ + std::max(shortest, std::min(wanted, timeout() / 4));
  actions_.emplace_back(action::ReadContact{});
}

/// What is spilled is safe, so a closing tap waits only for stagers that it has not yet tried.
void TapSession::stop_unless_stagers_are_untried() {
  if (tick_.is_closing && mode_ == Mode::spilling && (!link_key_ || link_key_ == failed_key_))
    actions_.emplace_back(action::Stop{});
}

// The file may be left from a run that was killed, so the search goes on until a stager answers.
void TapSession::on(const event::ContactRead& read) {
  if (!read.failure.empty() && mode_ == Mode::searching) return give_up(read.failure);
  if (!read.contact || (link_key_ == read.contact->key && !link_has_failed_))
    return stop_unless_stagers_are_untried();
  const bool has_just_failed =
      read.contact->key == failed_key_ && (tick_.is_closing || now_ < retry_at_);
  if (mode_ == Mode::spilling && (!has_stagers(*read.contact) || has_just_failed))
    return stop_unless_stagers_are_untried();
  contact_ = *read.contact;
  actions_.emplace_back(action::InspectRun{
      contact_.settings, !has_stagers(contact_) || (mode_ == Mode::spilling && !first_step_)});
}

void TapSession::on(const event::RunInspected& run) {
  if (admitted_run_id_ && run.run_id != admitted_run_id_) {
    give_up("");
    failed_key_ = contact_.key;
    if (run.run_id.empty()) return;
    stop_searching();
    reason_for_spilling_ = "another run has overwritten this tap's";
    return actions_.push_back(action::LeaveReplacedRun{});
  }
  configure(contact_);
  if (!has_stagers(contact_)) return run_without_stagers(run.first_unused_step.value());
  if (run.first_unused_step) number_steps_alone(*run.first_unused_step);
  wire::Hello hello{.stream = identity_.stream,
                    .rank = identity_.rank,
                    .ranks = identity_.ranks,
                    .opens_alone = opens_alone_ && !admitted_run_id_,
                    .tap = identity_.tap,
                    .local_step = oldest_,
                    .job = identity_.job};
  if (first_step_) hello.resume_step = *first_step_ + oldest_;
  actions_.emplace_back(action::Connect{contact_, std::move(hello)});
  link_key_ = contact_.key;
  link_has_failed_ = false;
  linked_run_id_ = run.run_id;
}

void TapSession::on(const event::FirstStepChosen& chosen) {
  number_steps_alone(chosen.first_unused_step);
  advance();
}

void TapSession::number_steps_alone(uint64_t first_step) {
  first_step_ = first_step;
  opens_alone_ = true;
}

void TapSession::configure(const wire::Contact& contact) {
  settings_ = contact.settings;
  // A tap cannot spill beside stagers that have yet to tell it its steps' numbers.
  when_full_ =
      settings_.when_full == wire::WhenFull::drop ? wire::WhenFull::drop : wire::WhenFull::wait;
  actions_.emplace_back(action::Configure{settings_, has_stagers(contact)});
}

void TapSession::run_without_stagers(uint64_t first_unused_step) {
  const auto own = contact_.fixed_schedules.find(identity_.stream);
  wire::OperatorSchedule operator_schedule =
      own != contact_.fixed_schedules.end() ? own->second : contact_.fixed_schedules.at("");
  operator_schedule.first_step = std::max(operator_schedule.first_step, first_unused_step);
  first_step_ = operator_schedule.first_step;
  actions_.emplace_back(action::FollowFixedSchedule{std::move(operator_schedule)});
  has_no_stagers_ = true;
  mode_ = settings_.transport == wire::Transport::null ? Mode::discarding : Mode::spilling;
  advance();
}

void TapSession::on(const wire::OperatorSchedule& operator_schedule) {
  versions_ = operator_schedule.versions;
  if (mode_ == Mode::connected) return;
  admitted_run_id_ = linked_run_id_;
  const uint64_t first_wanted = operator_schedule.first_local_step;
  // This changes only for a tap that has been alone, and so has cooked nothing.
  first_step_ = operator_schedule.first_step - first_wanted;
  uint64_t passed_over = std::max(first_wanted, oldest_) - oldest_;
  for (const wire::StepRange& stored : operator_schedule.stored) {
    actions_.emplace_back(action::ForgetStored{stored});
    passed_over -= std::max(stored.end, oldest_) - std::max(stored.first, oldest_);
  }
  if (passed_over > 0) actions_.emplace_back(action::WarnOfPassedOver{passed_over});
  actions_.emplace_back(action::Spill{{0, first_wanted}});
  settle(first_wanted);
  next_offer_ = next_report_ = first_wanted;
  has_sent_end_ = false;
  is_quiet_.clear();
  waiting_for_.clear();
  is_mapped_ = operator_schedule.mapped;
  mode_ = Mode::connected;
  last_progress_ = now_;
  actions_.emplace_back(action::StartOver{});
}

void TapSession::on(const wire::Release& release) {
  const uint64_t step = release.step - first_step_.value();
  // A step that has become a gap keeps its spill file, in case `recover` can do better.
  if (release.is_stored) actions_.emplace_back(action::ForgetStored{{step, step + 1}});
  settle(step + 1);
  last_progress_ = now_;
  failures_ = 0;
}

void TapSession::on(const wire::Heartbeat& heartbeat) {
  last_progress_ = std::max(last_progress_, now_ - heartbeat.idle);
  waiting_for_ = heartbeat.waiting_for;
}

void TapSession::settle(uint64_t end) {
  oldest_ = std::max(oldest_, end);
  awaiting_trigger_.erase(awaiting_trigger_.begin(), awaiting_trigger_.lower_bound(oldest_));
  is_quiet_.erase(is_quiet_.begin(), is_quiet_.lower_bound(oldest_));
  actions_.emplace_back(action::Settle{end});
}

void TapSession::on(const event::Listened& listened) {
  patience_ = listened.patience;
  const std::optional<event::Listened::Link>& link = listened.link;
  link_has_failed_ = link && link->has_failed;
  const bool has_waited_too_long =
      listened.waiting_since &&
      now_ - std::max(*listened.waiting_since, last_progress_) > timeout();
  if (link_has_failed_ && mode_ != Mode::searching) {
    give_up("the connection to " + link->name + " broke" + link->fabric_error);
  } else if (link && mode_ != Mode::searching && now_ - link->last_heard > timeout()) {
    give_up(
        fmt::format("{} has been silent for {:g} s{}", link->name, timeout(), link->fabric_error));
  } else if (has_waited_too_long && mode_ == Mode::connected) {
    give_up(fmt::format("the stagers have made no progress for {:g} s{}{}", timeout(),
                        waiting_for_.empty() ? "" : ", as they wait for ", waiting_for_));
  } else if (has_waited_too_long && (mode_ == Mode::searching || link)) {
    give_up(fmt::format("no stagers answered at {} within {:g} s", out_, timeout()));
  }
}

void TapSession::give_up(const std::string& reason) {
  actions_.emplace_back(action::Disconnect{mode_ == Mode::connected});
  if (mode_ == Mode::connected) searching_since_.reset();
  if (link_key_) failed_key_ = *std::exchange(link_key_, std::nullopt);
  retry_at_ = now_ + std::ldexp(std::min(timeout(), 4.0), std::min(failures_++, 6));
  if (mode_ == Mode::connected || mode_ == Mode::searching) {
    reason_for_spilling_ = reason;
    mode_ = Mode::spilling;
  }
  if (when_full_ == wire::WhenFull::spill) when_full_ = wire::WhenFull::wait;
}

}  // namespace jitstager::tap
