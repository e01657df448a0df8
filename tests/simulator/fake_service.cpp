#include "tests/simulator/fake_service.hpp"

#include "tests/simulator/job.hpp"
#include "tests/simulator/trace.hpp"

namespace jitstager::simulator {
namespace {

/// Heartbeats and ticks would hide all else in a trace.
template <class... Kinds>
void trace_unless_routine(World& world, const Process& process, const char* verb,
                          const std::variant<Kinds...>& any) {
  if (!world.traces()) return;
  const std::string text = text_of(any);
  for (const char* routine : {"Tick", "Heartbeat", "SetLimits", "OldestSteps"}) {
    if (text.find(routine) != std::string::npos) return;
  }
  world.trace(process, "{} {}", verb, text);
}

}  // namespace

FakeService::FakeService(Context context, Job& job, uint32_t rank, uint32_t stagers)
    : context_(context),
      world_(context.world),
      job_(job),
      rank_(rank),
      process_{fmt::format("stager {}", rank)},
      protocol_(context.scenario.launch, rank, stagers, world_.now()),
      monitor_(rank, stagers, context.scenario.heartbeat_period() / 2, world_.now()),
      limits_(stager::JobLimits::strict(context.scenario.timeout())) {
  protocol_.scheduler().set_stack({context.scenario.launch.schedule, nullptr});
  world_.every(process_, context.scenario.heartbeat_period() / 2, [this] {
    watch();
    if (!is_alive()) return;
    find_lost_taps();
    handle(tick());
  });
}

void FakeService::kill() {
  if (!std::exchange(process_.is_alive, false)) return;
  world_.trace(process_, "ends");
  if (!context_.scenario.notices_deaths) return;
  for (const auto& [id, conversation] : conversations_) {
    Link* link = conversation.link;
    world_.send(process_, link->tap->process(), link->to_tap,
                [link] { link->tap->note_broken(*link); });
  }
}

void FakeService::interrupt() {
  if (!std::exchange(is_interrupted_, true)) handle(event::HaltWanted{});
}

// ---- The main loop ----

event::Tick FakeService::tick() const {
  return {.job = monitor_.state(),
          .is_busy = works_under_way_ > 0 || !storing_.empty(),
          .is_storing = !storing_.empty()};
}

void FakeService::handle(stager::Event event) {
  events_.push_back(std::move(event));
  do {
    handle_events();
    events_.emplace_back(tick());
  } while (handle_events() > 1 && !has_exited_);
  if (has_exited_) kill();
}

size_t FakeService::handle_events() {
  size_t handled = 0;
  for (; !events_.empty(); ++handled) {
    stager::Event next = std::move(events_.front());
    events_.pop_front();
    trace_unless_routine(world_, process_, "gets", next);
    for (const stager::Action& action : protocol_.handle(std::move(next), world_.now())) {
      trace_unless_routine(world_, process_, "does", action);
      std::visit([this](const auto& one) { run(one); }, action);
    }
  }
  return handled;
}

void FakeService::run(const action::ToStager& send) {
  if (!std::holds_alternative<stager::peer::OldestSteps>(send.envelope.message))
    job_.count_message(rank_, send.stager);
  job_.send(rank_, send.stager, [this, send = send]() mutable {
    job_.at(send.stager).handle(event::FromStager{std::move(send.envelope)});
  });
}

// ---- The watchdog ----

void FakeService::watch() {
  monitor_.tick(world_.now(), std::exchange(has_progressed_, false));
  for (const auto& [from, report] : std::exchange(reports_, {})) monitor_.hear(from, report);
  for (const uint32_t listener : monitor_.listeners()) {
    job_.send(rank_, listener, [this, listener, report = monitor_.report()] {
      job_.at(listener).reports_.emplace_back(rank_, report);
    });
  }
  const std::string reason = monitor_.check(
      is_interrupted_ ? stager::JobLimits::strict(context_.scenario.timeout()) : limits_, "stager");
  if (reason.empty()) return;
  world_.trace(process_, "ends the job: {}", reason);
  context_.checker.check_abort(reason);
  job_.abort(rank_);
}

void FakeService::note_progress() {
  has_progressed_ = true;
  context_.checker.note_progress();
}

// ---- The taps' connections ----

void FakeService::receive(Link& link, wire::Message message) {
  if (link.is_broken) return;
  if (auto* hello = std::get_if<wire::Hello>(&message)) {
    const bool is_mapped = world_.random().chance(context_.scenario.mapped_share);
    conversations_[link.id] = {.link = &link, .last_heard = world_.now()};
    if (is_mapped) mapped_.insert(link.id);
    world_.trace(process_, "connection {} is {}", link.id, link.tap->process().name);
    return handle(event::TapConnected{link.id, std::move(*hello), is_mapped});
  }
  Conversation* conversation = active(link.id);
  if (conversation == nullptr) return;
  conversation->last_heard = world_.now();
  if (!std::holds_alternative<wire::Heartbeat>(message))
    handle(event::FromTap{link.id, std::move(message)});
}

void FakeService::tell_broken(Link& link) {
  world_.send(link.tap->process(), process_, link.to_stager, [this, id = link.id] {
    if (conversations_.contains(id)) conversations_[id].is_broken = true;
  });
}

void FakeService::find_lost_taps() {
  const Scenario& scenario = context_.scenario;
  const double timeout =
      protocol_.is_halting() ? 3 * scenario.heartbeat_period() : scenario.timeout();
  std::erase_if(conversations_, [&](const auto& entry) {
    const auto& [id, conversation] = entry;
    if (!conversation.is_broken && world_.now() - conversation.last_heard <= timeout) return false;
    if (!conversation.is_dismissed)
      events_.emplace_back(event::TapLost{id, conversation.is_broken ? "broken" : "silent"});
    return true;
  });
}

FakeService::Conversation* FakeService::active(stager::ConnectionId connection) {
  const auto found = conversations_.find(connection);
  return found != conversations_.end() && !found->second.is_dismissed ? &found->second : nullptr;
}

void FakeService::run(const action::ToTap& send) {
  Conversation* conversation = active(send.connection);
  if (conversation == nullptr) return;
  if (std::holds_alternative<wire::OperatorSchedule>(send.message))
    context_.checker.note_admitted(conversation->link->tap->id());
  conversation->is_dismissed = std::holds_alternative<wire::Dismiss>(send.message);
  Link* link = conversation->link;
  world_.send(process_, link->tap->process(), link->to_tap,
              [link, message = send.message] { link->tap->receive(*link, message); });
}

}  // namespace jitstager::simulator
