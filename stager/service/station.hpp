// What the parts of one stager share. All of it is the main thread's, except where a type says
// that it is thread-safe.
#pragma once

#include <deque>

#include "formats/posix/clock.hpp"
#include "stager/control/launch.hpp"
#include "stager/live/subscriber_cache.hpp"
#include "stager/scheduler/scheduler.hpp"
#include "stager/service/notes.hpp"
#include "stager/service/stager_group.hpp"
#include "stager/service/tap_server.hpp"
#include "stager/service/worker.hpp"

namespace jitstager::stager {

struct Station {
  Station(const Launch& launch, KernelCache& kernels, StagerGroup& group,
          transport::Endpoint& endpoint, const std::string& key, double clock_offset,
          RunState* run_state)
      : launch(launch),
        kernels(kernels),
        group(group),
        run_state(run_state),
        clock_offset(clock_offset),
        taps(endpoint, key, launch.taps, clock_offset),
        scheduler(launch.stager_memory),
        subscriber_cache(launch, kernels, group.rank()),
        storer(launch, kernels, run_state,
               [this](const OutputStep& output_step) { subscriber_cache.show(output_step); }),
        inbox([&endpoint] { endpoint.wake(); }) {}

  void tell(uint32_t stager, note::Note note) {
    if (stager == group.rank()) {
      own_notes.push_back(std::move(note));
    } else {
      group.send(StagerGroup::Kind::note, stager, encode(note));
    }
  }
  void tell_all(const note::Note& note) {
    for (uint32_t stager = 0; stager < group.size(); ++stager) tell(stager, note);
  }

  void tell_children(const note::Note& note) {
    for (const uint32_t child : children_of(group.rank(), group.size())) tell(child, note);
  }

  /// Queues this stager's part of a team's job on `storing`, and passes the note that began it on.
  template <class Note, class Part, class Done>
  void join_team(const Note& note, Part part, Done done) {
    tell_children(note);
    storing.run(
        [communicator = communicator(note.job), part = std::move(part)]() mutable {
          decltype(part(communicator)) result;
          communicator.run([&] { result = part(communicator); });
          return result;
        },
        std::move(done));
  }

  /// Stager 0 starts one with its next job's number, and the others join with the kind alone.
  void run_maintenance(uint64_t job, const MaintenanceJob& maintenance,
                       const std::function<void(std::future<Json>)>& done) {
    join_team(
        note::RunMaintenance{job, maintenance.kind},
        [this, maintenance](Communicator& communicator) {
          return stager::run_maintenance(communicator, maintenance, launch, run_state);
        },
        done);
  }

  Communicator communicator(uint64_t job) {
    return {group.rank(), group.size(), job, mailbox, [this](uint32_t to, std::string message) {
              inbox.post([this, to, message = std::move(message)]() mutable {
                group.send(StagerGroup::Kind::communicator, to, std::move(message));
              });
            }};
  }

  /// How long a tap may take to answer a swap.
  double fence_timeout() const { return std::min(launch.taps.timeout, 5.0); }
  bool is_busy() const { return cooking.is_busy() || storing.is_busy() || reducing.is_busy(); }
  /// A number that changes whenever this stager makes progress. Any thread may ask.
  double progress() const {
    double sum = 1e-6 * static_cast<double>(taps.bytes_read());
    for (const Worker* worker : {&cooking, &storing, &vetting, &reducing, &journalling})
      sum += worker->cpu_time();
    return sum;
  }
  /// The run's wall time, which is stager 0's.
  double clock() const { return posix::wall_time() + clock_offset; }

  const Launch& launch;
  KernelCache& kernels;
  StagerGroup& group;
  RunState* const run_state;  ///< Only stager 0 has it.
  const double clock_offset;
  TapServer taps;
  Scheduler scheduler;
  wire::TablePool landing;  ///< For what is read over the fabric.
  SubscriberCache subscriber_cache;
  WriteQueue write_queue;
  Mailbox mailbox;
  Storer storer;  ///< Only `storing` uses it.
  uint64_t last_job = 0;
  std::deque<note::Note> own_notes;
  /// The last that each stream was seen with, for trying a new operator on.
  std::map<std::string, wire::Layout> layouts;
  std::map<std::string, std::pair<std::vector<grid::Array>, wire::StepInfo>> arrays;

  Inbox inbox;
  Worker cooking{inbox};
  Worker storing{inbox};
  Worker vetting{inbox};
  Worker reducing{inbox};
  Worker journalling{inbox};  ///< For swaps, which must not queue behind a large step.
};

}  // namespace jitstager::stager
