// The part of Service that answers clients: `swap`, `status`, `rm`, subscribers and readers of
// arrays.
#include <fmt/format.h>

#include "formats/posix/console.hpp"
#include "stager/control/deadlines.hpp"
#include "stager/service/service.hpp"

namespace jitstager::stager {

CommandReply Service::answer(std::string_view message, const KeepAlive& keep_alive) {
  const auto request = wire::from_message<ClientRequest>(message);
  if (const auto* fetch = std::get_if<Fetch>(&request)) return subscribers_.answer(*fetch);
  if (const auto* fetch = std::get_if<FetchCells>(&request)) return subscribers_.answer(*fetch);
  if (const auto* read = std::get_if<grid::ReadRequest>(&request))
    return write_queue_.answer(*read);
  if (const auto* fetch = std::get_if<FetchRaw>(&request)) return raw_steps_.answer(*fetch);
  if (const auto* release = std::get_if<ReleaseRaw>(&request)) return raw_steps_.answer(*release);
  if (own_.run_state == nullptr) throw UsageError("only stager 0 takes that command");
  if (const auto* await = std::get_if<Await>(&request)) return {subscribers_.answer(*await)};
  if (std::holds_alternative<transport::Attach>(request)) {
    const std::scoped_lock lock(sockets_mutex_);
    return {transport::Attach::Reply{sockets_, own_.run_state->streams(), launch_.stores,
                                     posix::wall_time()}};
  }
  // If the run ends first, the broken promise tells the client so.
  auto promise = std::make_shared<std::promise<Json>>();
  std::future<Json> answer = promise->get_future();
  workers_.inbox.post([this, promise = std::move(promise), request] {
    const uint64_t command = ++last_command_;
    commands_[command] = promise;
    try {
      obey(command, request);
    } catch (const std::exception&) {
      finish(command, []() -> Json { throw; });
    }
  });
  return {await_answer(std::move(answer), keep_alive)};
}

Json Service::await_answer(std::future<Json> answer, const KeepAlive& keep_alive) const {
  const double asked = posix::steady_time();
  const double limit = idle_limit(launch_.taps.timeout);
  while (answer.wait_for(std::chrono::milliseconds(250)) != std::future_status::ready) {
    if (const JobState job = own_.watchdog.state();
        std::min(job.idle, posix::steady_time() - asked) > limit) {
      const std::string cause =
          job.silence >= launch_.taps.timeout
              ? job.describe_silence("stager")
              : fmt::format("the stagers have made no progress for {:g} s", limit);
      throw Error(cause + ". The command will still be carried out if they go on");
    }
    keep_alive();
  }
  return answer.get();
}

void Service::finish(uint64_t command, const std::function<Json()>& result) {
  const auto promise = commands_.extract(command).mapped();
  try {
    promise->set_value(result());
  } catch (const std::exception&) {
    promise->set_exception(std::current_exception());
  }
}

void Service::obey(uint64_t command, const ClientRequest& request) {
  if (const auto* change = std::get_if<Change>(&request)) {
    workers_.events.emplace_back(event::ChangeWanted{command, *change});
  } else if (const auto* job = std::get_if<MaintenanceJob>(&request)) {
    workers_.events.emplace_back(event::MaintenanceWanted{command, *job});
  } else if (const auto* adjustment = std::get_if<Adjustment>(&request)) {
    adjust(command, *adjustment);
  } else if (std::holds_alternative<Stop>(request)) {
    workers_.events.emplace_back(event::HaltWanted{});
    finish(command, [] { return Json(); });
  } else if (std::holds_alternative<StopSimulation>(request)) {
    std::vector<std::string> streams;
    for (const auto& [stream, session] : protocol_.leader().sessions()) streams.push_back(stream);
    if (streams.empty()) throw Error("no simulation has a stream open, so there is none to stop");
    workers_.events.emplace_back(event::RequestWanted{streams, {.stop = true}});
    finish(command, [&streams] { return Json(streams); });
  } else if (const auto* interval = std::get_if<ChangeInterval>(&request)) {
    finish(command, [&] { return Json(request_interval(*interval)); });
  } else if (const auto* fire = std::get_if<FireTrigger>(&request)) {
    std::vector<std::string> streams = own_.run_state->streams_named(fire->stream);
    std::erase_if(streams, [&sessions = protocol_.leader().sessions()](const std::string& stream) {
      return !sessions.contains(stream) || !sessions.at(stream).may_have_trigger();
    });
    if (streams.empty())
      throw UsageError(
          "no open stream has a trigger; give it a TRIGGER function, --before or --after");
    workers_.events.emplace_back(event::TriggerWanted{streams});
    finish(command, [&streams] { return Json(streams); });
  } else if (std::holds_alternative<Status>(request)) {
    finish(command, [this] {
      const Scheduler& scheduler = protocol_.scheduler();
      return Json{{"streams", leader_work_->describe_streams(protocol_)},
                  {"alerts", own_.run_state->alerts()},
                  {"stagers", own_.group.size()},
                  {"memory_in_use", scheduler.memory_in_use()},
                  {"peak_memory", scheduler.peak_memory()},
                  {"provider", provider_},
                  {"schedule", scheduler.schedule().text()},
                  {"silence", protocol_.silence().empty() ? Json() : Json(protocol_.silence())}};
    });
  }
}

void Service::run(const action::AnswerCommand& answer) {
  finish(answer.command, [&answer] {
    if (const auto* trial = std::get_if<TrialResult>(&answer.answer)) return Json(*trial);
    const auto* refusal = std::get_if<Refusal>(&answer.answer);
    if (refusal == nullptr) return Json(std::get<ChangeResult>(answer.answer));
    if (refusal->is_users_mistake) throw UsageError(refusal->reason);
    throw Error(refusal->reason);
  });
}

ChangeInterval::Reply Service::request_interval(const ChangeInterval& change) {
  ChangeInterval::Reply reply;
  for (const std::string& stream : own_.run_state->streams_named(change.stream)) {
    if (!protocol_.leader().sessions().contains(stream) || !blocks_.shapes().contains(stream))
      continue;
    (blocks_.shapes().at(stream).takes_interval ? reply.asked : reply.unable).push_back(stream);
  }
  if (reply.asked.empty() && reply.unable.empty())
    throw Error("no open stream has had a step yet, so there is no interval to change");
  if (reply.asked.empty()) {
    throw UsageError(
        "this simulation cannot change its interval. LAMMPS can unless it is tapped by --route "
        "dump, pywarpx can for its species, and your own code can by smarttap_interval_requested");
  }
  workers_.events.emplace_back(event::RequestWanted{reply.asked, {.interval = change.every}});
  return reply;
}

void Service::adjust(uint64_t command, const Adjustment& adjustment) {
  std::vector<std::string> streams = own_.run_state->streams_named(adjustment.stream);
  if (adjustment.stream.empty()) streams.emplace_back("");
  const Schedule& now = protocol_.scheduler().schedule();
  const Schedule schedule{adjustment.layers.value_or(now.layers),
                          adjustment.max_delay.value_or(now.max_delay)};
  workers_.vetting.run(
      [&kernels = own_.kernels, schedule] { return make_stack(schedule, kernels); },
      [this, command, streams, adjustment](std::future<Stack> made) {
        finish(command, [&] {
          Stack stack = made.get();
          workers_.events.emplace_back(event::PlacementWanted{streams, adjustment});
          if (!adjustment.layers && !adjustment.max_delay) return Json();
          for (uint32_t stager = 1; stager < own_.group.size(); ++stager)
            run(action::ToStager{stager, {0, stager, peer::Rescheduled{stack.schedule()}}});
          protocol_.scheduler().set_stack(std::move(stack));
          return Json();
        });
      });
}

void Service::run(const action::Reschedule& reschedule) {
  workers_.vetting.run(
      [&kernels = own_.kernels, reschedule] { return make_stack(reschedule.schedule, kernels); },
      [this](std::future<Stack> stack) {
        try {
          protocol_.scheduler().set_stack(stack.get());
        } catch (const std::exception& error) {
          warn(fmt::format("stager {} keeps its schedule: {}", own_.group.rank(), error.what()));
        }
      });
}

}  // namespace jitstager::stager
