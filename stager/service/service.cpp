#include "stager/service/service.hpp"

#include <csignal>

#include "formats/posix/console.hpp"

namespace jitstager::stager {
namespace {

/// MPI cannot wake us, and its own waits spin. So it is polled: often just after something has
/// happened, and seldom enough otherwise that an idle stager takes about 1% of a core.
constexpr double busy_poll = 0.001;
constexpr double idle_poll = 0.01;
constexpr double solo_poll = 0.1;
constexpr double busy_spell = 0.25;
/// Once halting, a silent tap is taken to be dead after this many heartbeats.
constexpr double halting_beats = 3;

}  // namespace

Service::Service(const Resources& resources, wire::Contact contact, Stack stack)
    : own_(resources),
      launch_(own_.launch),
      provider_(contact.provider),
      protocol_(launch_, own_.group.rank(), own_.group.size(), posix::steady_time()),
      taps_(own_.endpoint, contact.key, launch_.taps, own_.clock_offset),
      subscribers_(launch_, own_.kernels, own_.group.rank()),
      storer_(launch_, own_.kernels, own_.run_state,
              std::bind_front(&SubscriberCache::show, &subscribers_)),
      workers_([&endpoint = own_.endpoint] { endpoint.wake(); }),
      blocks_(launch_, own_.kernels, taps_, write_queue_, raw_steps_, workers_, own_.clock_offset) {
  protocol_.scheduler().set_stack(std::move(stack));
  command_server_.emplace(contact.host, contact.key, std::bind_front(&Service::answer, this));
  contact.port = command_server_->port();
  for (const std::string& theirs :
       own_.group.all_gather(to_binary(transport::Address{contact.host, contact.port}))) {
    const std::scoped_lock lock(sockets_mutex_);
    sockets_.push_back(from_binary(theirs));
  }
  if (own_.run_state == nullptr) return;
  leader_work_.emplace(launch_, *own_.run_state, own_.kernels, storer_.sink(), blocks_,
                       subscribers_, workers_);
  own_.run_state->directory().write_contact(contact);
}

// Everything that another thread may be waiting for is given up, so that the threads can be joined.
Service::~Service() {
  own_.watchdog.set_limits(JobLimits::strict(launch_.taps.timeout));
  own_.watchdog.set_meter(nullptr);
  workers_.inbox.close();
  commands_.clear();
  subscribers_.close();
  mailbox_.close();
}

int Service::run() {
  own_.watchdog.set_meter(
      [this] { return workers_.cpu_time() + 1e-6 * static_cast<double>(taps_.bytes_read()); });
  for (double last_event = 0; !status_;) {
    const double now = posix::steady_time();
    if (receive(longest_wait(now - last_event))) last_event = now;
    watch_processes();
    raw_steps_.drop_unwanted(now);
    // Some actions have their results at once, and those may let more start.
    do {
      handle_events();
      const bool has_late_subscribers = protocol_.is_halting() && subscribers_.has_laggards();
      const event::Tick tick{own_.watchdog.state(), workers_.is_busy(), workers_.storing.is_busy(),
                             has_late_subscribers};
      workers_.events.emplace_back(tick);
    } while (handle_events() > 1 && !status_);
  }
  return *status_;
}

double Service::longest_wait(double since_last_event) const {
  double wait = since_last_event < busy_spell ? busy_poll : idle_poll;
  if (own_.group.size() == 1) wait = solo_poll;
  if (protocol_.is_delaying_pulls() || (workers_.storing.is_busy() && own_.group.size() > 1))
    wait = busy_poll;
  if (own_.group.is_transferring()) wait = 0;
  // Messages to a frozen stager stay on their way for as long as it is frozen.
  if (!protocol_.silence().empty()) wait = idle_poll;
  return std::min(wait, launch_.taps.heartbeat_period());
}

bool Service::receive(double seconds) {
  for (Event& event : taps_.poll(seconds)) {
    if (auto* tap = std::get_if<event::TapConnected>(&event)) blocks_.note_connected(*tap);
    if (auto* from = std::get_if<event::FromTap>(&event)) {
      if (const auto* frame = std::get_if<wire::Frame>(&from->message)) blocks_.note_offer(*frame);
      // The tap gives the run's wall time, and the protocol runs on the steady clock.
      if (auto* phases = std::get_if<wire::Phases>(&from->message))
        phases->began += posix::steady_time() - (posix::wall_time() + own_.clock_offset);
    }
    workers_.events.push_back(std::move(event));
  }
  std::vector<StagerGroup::Message> messages = own_.group.poll();
  const bool has_results = workers_.inbox.run_posted();
  for (StagerGroup::Message& message : messages) {
    if (message.kind == StagerGroup::Kind::collective) {
      mailbox_.deliver(message.from, std::move(message.bytes));
    } else {
      workers_.events.emplace_back(event::FromStager{peer::decode(message.bytes)});
    }
  }
  return has_results || !messages.empty() || !workers_.events.empty();
}

void Service::watch_processes() {
  const bool has_lost_launcher =
      leader_work_ && launch_.launcher_pid != 0 && ::kill(launch_.launcher_pid, 0) != 0;
  if ((interrupted() || has_lost_launcher) && !std::exchange(has_asked_to_halt_, true))
    workers_.events.emplace_back(event::HaltWanted{});
  if (protocol_.is_halting())
    taps_.shorten_timeout(halting_beats * launch_.taps.heartbeat_period());
  const std::optional<int> relay_status =
      own_.relay != nullptr ? own_.relay->wait_for(0) : std::nullopt;
  if (!relay_status) return;
  own_.relay = nullptr;
  // Stager 0's relay ends well only once all its steps are stored.
  if (*relay_status != 0 || leader_work_)
    workers_.events.emplace_back(event::HaltWanted{*relay_status != 0});
}

size_t Service::handle_events() {
  const auto carry_out = [this](const auto& action) {
    if constexpr (requires { blocks_.run(action); }) {
      blocks_.run(action);
    } else if constexpr (requires { leader_work_->run(action); }) {
      leader_work_->run(action);
    } else {
      run(action);
    }
  };
  size_t handled = 0;
  for (; !workers_.events.empty(); ++handled) {
    Event event = std::move(workers_.events.front());
    workers_.events.pop_front();
    for (const Action& action : protocol_.handle(std::move(event), posix::steady_time()))
      std::visit(carry_out, action);
  }
  return handled;
}

void Service::run(const action::ToTap& send) { taps_.send(send.connection, send.message); }

void Service::run(const action::ToStager& send) {
  own_.group.send(StagerGroup::Kind::protocol, send.stager, encode(send.envelope));
}

void Service::run(const action::Report& report) {
  if (!report.is_failure) return warn(report.text);
  print_error(report.text);
  own_.run_state->note_failure();
}

void Service::run(const action::SetLimits& set) { own_.watchdog.set_limits(set.limits); }

void Service::run(const action::Exit& exit) { status_ = exit.status; }

Communicator Service::communicator(uint64_t job) {
  // Only the main thread sends, so that a job's messages keep their order among the protocol's.
  const auto post = [this](uint32_t to, std::string bytes) {
    workers_.inbox.post([this, to, bytes = std::move(bytes)]() mutable {
      own_.group.send(StagerGroup::Kind::collective, to, std::move(bytes));
    });
  };
  return {own_.group.rank(), own_.group.size(), job, mailbox_, post};
}

/// Stager 0 hears of another stager's failure through the collective job.
void Service::run(const action::Store& store) {
  if (store.request)
    store.request->is_watched = subscribers_.is_watched(store.request->metadata.summary.stream);
  workers_.storing.run(
      [&storer = storer_, all = communicator(store.job),
       data = blocks_.hand_over(store.session, store.step),
       request = store.request ? store.request : std::make_shared<StoreRequest>()]() mutable {
        std::vector<files::StepSummary> stored;
        all.run([&] { stored = storer.store(all, data, *request); });
        return stored;
      },
      [this, session = store.session](std::future<std::vector<files::StepSummary>> done) {
        if (!leader_work_) return;
        workers_.events.emplace_back(
            Workers::attempt(event::Stored{session}, [&](event::Stored& result) {
              const std::vector<files::StepSummary> stored = done.get();
              for (const files::StepSummary& summary : stored) leader_work_->note_stored(summary);
              result.is_gap = stored.empty();
            }));
      });
}

void Service::run(const action::RunMaintenance& maintenance) {
  workers_.storing.run(
      [&launch = launch_, run_state = own_.run_state, all = communicator(maintenance.job),
       work = maintenance.work]() mutable {
        Json found;
        all.run([&] { found = run_maintenance(all, work, launch, run_state); });
        return found;
      },
      [this, command = maintenance.command](std::future<Json> done) {
        if (command != 0) return finish(command, [&done] { return done.get(); });
        try {
          done.get();
        } catch (const std::exception& error) {
          if (leader_work_ && !std::exchange(has_warned_of_trim_, true))
            warn(std::string("--keep-last: ") + error.what());
        }
      });
}

}  // namespace jitstager::stager
