#include "stager/service/service.hpp"

#include <fmt/format.h>

#include <csignal>

#include "formats/posix/clock.hpp"
#include "formats/posix/console.hpp"
#include "formats/posix/error.hpp"
#include "stager/control/deadlines.hpp"

namespace jitstager::stager {
namespace {

/// MPI cannot wake us, and its own waits spin. So it is polled: often just after something has
/// happened, and seldom enough otherwise that an idle stager takes about 1% of a core.
constexpr double busy_poll = 0.001;
constexpr double idle_poll = 0.01;
constexpr double solo_poll = 0.1;
constexpr double busy_spell = 0.25;

/// Stagers without a launcher wait this long, after the last stream closes, for another to open.
constexpr double linger = 1.5;
/// Without files, how long they stay for subscribers to take the last steps.
constexpr double laggard_wait = 10;
/// How long they wait for a stream that has lost a tap, if told to, and then for a frozen stager
/// too.
constexpr double lost_tap_wait = 3600;
/// Once halting, a silent tap is taken to be dead after this many heartbeats.
constexpr double halting_beats = 3;

}  // namespace

Service::Service(Station& station, Watchdog& watchdog, wire::Contact contact, posix::Child* relay)
    : station_(station), watchdog_(watchdog), provider_(contact.provider), relay_(relay) {
  commands_ = std::make_unique<CommandServer>(contact.host, contact.key,
                                              std::bind_front(&Service::answer, this));
  contact.port = commands_->port();
  for (const std::string& theirs :
       station.group.all_gather(to_binary(transport::Address{contact.host, contact.port}))) {
    const std::scoped_lock lock(sockets_mutex_);
    sockets_.push_back(from_binary(theirs));
  }
  RunState* const run_state = station.run_state;
  if (run_state == nullptr) return;
  leader_ = std::make_unique<Leader>(station, *run_state, shares_);
  leader_->last_open = posix::steady_time();
  run_state->directory().write_contact(contact);
}

Service::~Service() {
  watchdog_.set_limits(watchdog_.strict_limits());
  watchdog_.set_meter(nullptr);
  station_.inbox.close();
  station_.subscriber_cache.close();
  station_.mailbox.close();
}

CommandReply Service::answer(const std::string& name, const Json& arguments,
                             const KeepAlive& keep_alive) {
  if (name == "fetch") return station_.subscriber_cache.answer(arguments.get<Fetch>());
  if (name == "steal") return station_.write_queue.answer(arguments);
  if (station_.run_state == nullptr) throw UsageError("only stager 0 takes that command");
  if (name == "await") return {station_.subscriber_cache.answer(arguments.get<Await>())};
  if (name == "attach") {
    const std::scoped_lock lock(sockets_mutex_);
    return {{{"stagers", sockets_},
             {"streams", station_.run_state->streams()},
             {"stores", station_.launch.stores},
             {"clock", posix::wall_time()}}};
  }
  auto command = std::make_shared<Command>(Command{name, arguments});
  std::future<Json> answer = command->answer.get_future();
  station_.inbox.post([this, command = std::move(command)] { obey(command); });
  return {await_answer(std::move(answer), keep_alive)};
}

Json Service::await_answer(std::future<Json> answer, const KeepAlive& keep_alive) const {
  const double asked = posix::steady_time();
  const double limit = idle_limit(station_.launch.taps.timeout);
  while (answer.wait_for(std::chrono::milliseconds(250)) != std::future_status::ready) {
    if (std::min(watchdog_.idle(), posix::steady_time() - asked) > limit) {
      const std::string silence = watchdog_.silence();
      throw Error((silence.empty()
                       ? fmt::format("the stagers have made no progress for {:g} s", limit)
                       : silence) +
                  ". The command will still be carried out if they go on");
    }
    keep_alive();
  }
  return answer.get();
}

void Service::watch_relay() {
  const std::optional<int> status = relay_ != nullptr ? relay_->wait_for(0) : std::nullopt;
  if (!status) return;
  relay_ = nullptr;
  // Rank 0's relay ends well only once all its steps are stored.
  if (*status != 0 || leader_) station_.tell(0, note::Halt{*status != 0 && !halting_});
}

int Service::run() {
  watchdog_.set_meter([&station = station_] { return station.progress(); });
  double last_event = 0;
  while (!status_) {
    const double now = posix::steady_time();
    double wait = now - last_event < busy_spell ? busy_poll : idle_poll;
    if (station_.group.size() == 1) wait = solo_poll;
    if (station_.scheduler.is_delaying() ||
        (station_.storing.is_busy() && station_.group.size() > 1))
      wait = busy_poll;
    if (!station_.own_notes.empty() || station_.group.is_transferring()) wait = 0;
    // Letters to a frozen stager stay on their way for as long as it is frozen.
    if (station_.own_notes.empty() && !silence_.empty()) wait = idle_poll;
    if (turn(std::min(wait, station_.launch.taps.heartbeat_period()))) last_event = now;
  }
  return *status_;
}

bool Service::turn(double seconds) {
  std::vector<TapServer::Event> events = station_.taps.poll(seconds);
  std::vector<StagerGroup::Message> messages = station_.group.poll();
  const bool any = station_.inbox.run_posted() || !events.empty() || !messages.empty();
  for (TapServer::Event& event : events) hear_tap(std::move(event));
  for (StagerGroup::Message& message : messages) {
    message.kind == StagerGroup::Kind::communicator
        ? station_.mailbox.deliver(message.from, std::move(message.bytes))
        : hear_stager(message.from, note::decode(message.bytes));
  }
  for (note::Note& note : std::exchange(station_.own_notes, {})) {
    hear_stager(station_.group.rank(), std::move(note));
  }
  if (interrupted() && !std::exchange(asked_to_halt_, true)) station_.tell(0, note::Halt{});
  watch_relay();
  seat_waiting_taps();
  pull();
  for (const auto& [session, share] : shares_) share->advance();
  if (posix::steady_time() >= next_beat_) beat();
  if (leader_) lead();
  return any;
}

void Service::hear_tap(TapServer::Event event) {
  auto* message = std::get_if<wire::Message>(&event.what);
  if (const auto* hello = std::get_if<wire::Hello>(message)) {
    waiting_[event.tap] = *hello;
    return;
  }
  if (message == nullptr) waiting_.erase(event.tap);
  const auto seat = seated_.find(event.tap);
  if (seat == seated_.end()) return;
  Share& share = *shares_.at(seat->second.session);
  if (message != nullptr) {
    share.hear(seat->second.rank, std::move(*message));
  } else {
    share.lose(seat->second.rank, std::get<TapServer::Lost>(event.what).reason);
  }
}

void Service::pull() {
  // A mapped block lands at once, which may let the next go.
  for (std::vector<Grant> grants;
       !(grants = station_.scheduler.poll(posix::steady_time())).empty();) {
    for (const Grant& grant : grants) shares_.at(grant.stream)->pull(grant);
  }
}

void Service::seat_waiting_taps() {
  std::erase_if(waiting_,
                [this](const auto& entry) { return try_to_seat(entry.first, entry.second); });
}

/// Returns false if the tap must wait.
bool Service::try_to_seat(TapId tap, const wire::Hello& hello) {
  if (halting_ || !silence_.empty()) {
    station_.taps.dismiss(tap, halting_ ? "the stagers were told to stop" : silence_);
    return true;
  }
  for (const auto& [session, share] : shares_) {
    if (share->stream() != hello.stream) continue;
    const Share::Seating seating = share->seat(tap, hello);
    if (seating == Share::Seating::seated) seated_[tap] = {session, hello.rank};
    return seating != Share::Seating::later;
  }
  if (joining_.insert(hello.stream).second) {
    station_.tell(0, note::Join{hello.stream, hello.ranks, last_ended_[hello.stream],
                                hello.resume_step, hello.opens_alone, hello.tap, hello.local_step});
  }
  return false;
}

void Service::hear_stager(uint32_t from, note::Note note) {
  if (const auto* operator_schedule = std::get_if<note::OperatorSchedule>(&note)) {
    follow(*operator_schedule);
  } else if (const auto* briefed = std::get_if<note::FeaturesReady>(&note)) {
    shares_.at(briefed->session)->brief(briefed->feature_set);
  } else if (const auto* asked = std::get_if<note::Asked>(&note)) {
    shares_.at(asked->session)->ask(*asked);
  } else if (const auto* tuned = std::get_if<note::Tuned>(&note)) {
    shares_.at(tuned->session)->tune(tuned->tuning);
  } else if (const auto* hurry = std::get_if<note::Hurry>(&note);
             hurry != nullptr && hurry->is_passed_on) {
    shares_.at(hurry->session)->hurry(*hurry);
  } else if (const auto* rescheduled = std::get_if<note::Rescheduled>(&note)) {
    reschedule(rescheduled->schedule);
  } else if (const auto* place = std::get_if<note::Place>(&note)) {
    shares_.at(place->session)->place(*place);
  } else if (const auto* store = std::get_if<note::Store>(&note)) {
    join_store(*store);
  } else if (const auto* maintenance = std::get_if<note::RunMaintenance>(&note)) {
    station_.run_maintenance(maintenance->job, {maintenance->kind},
                             [](const std::future<Json>& /*result*/) {});
  } else if (const auto* settled = std::get_if<note::Settled>(&note)) {
    shares_.at(settled->session)->settle(*settled);
  } else if (const auto* end = std::get_if<note::End>(&note)) {
    end_session(*end);
  } else if (const auto* exit = std::get_if<note::Exit>(&note)) {
    status_ = exit->status;
  } else if (const auto* overdue = std::get_if<note::Overdue>(&note)) {
    overdue_[from] = *overdue;
  } else if (const auto* halt = std::get_if<note::Halt>(&note)) {
    if (halt->has_failed) leader_->run_state.note_failure();
    if (leader_ && !leader_->coordinator.is_halting()) return leader_->coordinator.halt();
    if (std::exchange(halting_, true)) return;
    station_.taps.shorten_timeout(halting_beats * station_.launch.taps.heartbeat_period());
    for (const auto& [session, share] : shares_) share->halt();
  } else if (const auto* fenced = std::get_if<note::Fenced>(&note)) {
    leader_->swaps.hear(from, *fenced);
  } else {
    leader_->coordinator.hear(from, std::move(note));
  }
}

/// Stager 0 hears of a failure through the team. A stager without taps may not know the session
/// yet.
void Service::join_store(const note::Store& store) {
  const LocalData local_data =
      shares_.contains(store.session) ? shares_[store.session]->hand_over(store.step) : LocalData();
  station_.join_team(
      store,
      [&storer = station_.storer, local_data](Communicator& communicator) {
        return storer.store(communicator, local_data, {});
      },
      [](const auto& /*summaries*/) {});
}

void Service::follow(const note::OperatorSchedule& operator_schedule) {
  joining_.erase(operator_schedule.stream);
  std::shared_ptr<Share>& share = shares_[operator_schedule.session];
  if (!share) share = std::make_shared<Share>(station_, operator_schedule);
  share->follow(operator_schedule);
}

void Service::end_session(const note::End& end) {
  const auto share = shares_.extract(end.session).mapped();
  share->end(end);
  last_ended_[share->stream()] = end.session;
  std::erase_if(seated_, [&end](const auto& entry) { return entry.second.session == end.session; });
}

void Service::beat() {
  next_beat_ = posix::steady_time() + station_.launch.taps.heartbeat_period();
  watchdog_.set_limits(limits());
  silence_ = watchdog_.silence();
  // No step can be stored without every stager, so the taps had better spill.
  if (!silence_.empty()) {
    for (const auto& [session, share] : shares_) share->lose_all(silence_);
  }
  share_overdue();
  const double idle = watchdog_.idle();
  station_.taps.beat([&](TapId tap) {
    const std::string overdue = seated_.contains(tap) ? overdue_in(seated_[tap].session) : "";
    // Progress on other streams, or on later steps, is no help while a rank holds this one up.
    return wire::Heartbeat{overdue.empty() ? idle : INFINITY, overdue};
  });
}

void Service::share_overdue() {
  note::Overdue& own = overdue_[station_.group.rank()] = {};
  note::Overdue known;
  for (const auto& [session, share] : shares_) {
    if (std::string who = share->overdue(); !who.empty()) own.by_session[session] = std::move(who);
    if (std::string who = overdue_in(session); !who.empty())
      known.by_session[session] = std::move(who);
  }
  const note::Overdue& news = leader_ ? known : own;
  if (news.by_session == std::exchange(overdue_told_, news).by_session) return;
  if (!leader_) return station_.tell(0, news);
  for (uint32_t stager = 1; stager < station_.group.size(); ++stager) station_.tell(stager, news);
}

std::string Service::overdue_in(uint64_t session) const {
  for (const auto& [stager, overdue] : overdue_) {
    if (overdue.by_session.contains(session)) return overdue.by_session.at(session);
  }
  return "";
}

Watchdog::Limits Service::limits() const {
  Watchdog::Limits limits = watchdog_.strict_limits();
  if (halting_) return limits;
  // Stagers that would stay for their taps to come back also stay for one another.
  const bool stays = station_.launch.launcher_pid != 0 || station_.launch.waits_for_lost_taps;
  if (stays) limits.silence = std::max(limits.silence, lost_tap_wait);
  const bool is_ending = !stays && std::ranges::any_of(shares_, [](const auto& entry) {
    return entry.second->has_lost_a_tap();
  });
  // With nothing to do, they wait for the simulation's next step however long that takes.
  if (!is_ending)
    limits.idle = station_.is_busy() ? std::max(limits.idle, lost_tap_wait) : INFINITY;
  return limits;
}

Json Service::status() const {
  Json status = leader_->coordinator.status();
  status["provider"] = provider_;
  status["schedule"] = station_.scheduler.schedule().text();
  status["silence"] = silence_.empty() ? Json() : Json(silence_);
  for (Json& stream : status["streams"]) {
    const std::optional<uint64_t> session = leader_->coordinator.session_of(stream["stream"]);
    const std::string overdue = session ? overdue_in(*session) : "";
    stream["waiting_for"] = overdue.empty() ? Json() : Json(overdue);
  }
  return status;
}

void Service::adjust(const std::shared_ptr<Command>& command) {
  const Adjustment adjustment = command->arguments;
  const Schedule& now = station_.scheduler.schedule();
  const Schedule schedule{adjustment.layers.value_or(now.layers),
                          adjustment.max_delay.value_or(now.max_delay)};
  station_.vetting.run(
      [&kernels = station_.kernels, schedule] { return make_stack(schedule, kernels); },
      [this, command, adjustment](std::future<Stack> made) {
        try {
          Stack stack = made.get();
          leader_->coordinator.adjust(adjustment);
          if (adjustment.layers || adjustment.max_delay) {
            for (uint32_t stager = 1; stager < station_.group.size(); ++stager)
              station_.tell(stager, note::Rescheduled{stack.schedule()});
            station_.scheduler.set_stack(std::move(stack));
          }
          command->answer.set_value({});
        } catch (const std::exception&) {
          command->answer.set_exception(std::current_exception());
        }
      });
}

void Service::reschedule(const Schedule& schedule) {
  station_.vetting.run(
      [&kernels = station_.kernels, schedule] { return make_stack(schedule, kernels); },
      [this](std::future<Stack> stack) {
        try {
          station_.scheduler.set_stack(stack.get());
        } catch (const std::exception& error) {
          warn(
              fmt::format("stager {} keeps its schedule: {}", station_.group.rank(), error.what()));
        }
      });
}

void Service::obey(const std::shared_ptr<Command>& command) {
  if (command->name == "change") {
    leader_->swaps.submit(command);
  } else if (command->name == "adjust") {
    adjust(command);
  } else if (command->name == "status") {
    command->answer.set_value(status());
  } else if (!silence_.empty() && command->name == "errand") {
    command->answer.set_exception(
        std::make_exception_ptr(Error(silence_ + ", so nothing has changed")));
  } else if (command->name == "errand") {
    if (leader_->said_exit) return;  // The broken promise tells the client that the run has ended.
    station_.run_maintenance(++station_.last_job, command->arguments,
                             [command](std::future<Json> result) {
                               try {
                                 command->answer.set_value(result.get());
                               } catch (const std::exception&) {
                                 command->answer.set_exception(std::current_exception());
                               }
                             });
  } else if (command->name == "stop") {
    leader_->coordinator.halt();
    command->answer.set_value({});
  } else {
    command->answer.set_exception(std::make_exception_ptr(UsageError("the command is unknown")));
  }
}

void Service::lead() {
  Coordinator& coordinator = leader_->coordinator;
  const Launch& launch = station_.launch;
  leader_->swaps.advance();
  coordinator.advance();
  if (coordinator.has_sessions()) leader_->last_open = posix::steady_time();
  const double quiet = posix::steady_time() - leader_->last_open;

  if (launch.launcher_pid != 0) {
    if (::kill(launch.launcher_pid, 0) != 0) coordinator.halt();
  } else if (coordinator.has_had_sessions()) {
    if (quiet > (coordinator.awaits_lost_taps() ? lost_tap_wait : linger)) coordinator.halt();
  } else if (quiet > launch.first_tap_timeout && launch.upstream.empty() &&
             !coordinator.is_halting()) {
    print_error(fmt::format("no tap connected within {:g} s; the simulation needs JITSTAGER_OUT={}",
                            launch.first_tap_timeout,
                            leader_->run_state.directory().root().string()));
    leader_->run_state.note_failure();
    coordinator.halt();
  }
  if (coordinator.is_halting() && !coordinator.has_sessions() && !station_.storing.is_busy() &&
      !leader_->swaps.is_busy() &&
      (quiet > laggard_wait || !station_.subscriber_cache.has_laggards()) &&
      !std::exchange(leader_->said_exit, true)) {
    if (coordinator.awaits_lost_taps()) leader_->run_state.note_failure();
    leader_->run_state.directory().remove_contact();
    station_.tell_all(note::Exit{leader_->run_state.verdict()});
  }
}

}  // namespace jitstager::stager
