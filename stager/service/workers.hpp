// A stager's threads for slow work, and the way by which their results become events.
#pragma once

#include "formats/posix/error.hpp"
#include "stager/protocol/events.hpp"
#include "stager/service/worker.hpp"

namespace jitstager::stager {

struct Workers {
  explicit Workers(std::function<void()> wake) : inbox(std::move(wake)) {}

  bool is_busy() const { return cooking.is_busy() || storing.is_busy() || reducing.is_busy(); }
  /// Any thread may ask.
  double cpu_time() const {
    double sum = 0;
    for (const Worker* worker : {&cooking, &storing, &vetting, &reducing, &journalling})
      sum += worker->cpu_time();
    return sum;
  }

  /// Runs `job` on a worker, to fill in the event `result`, which is then queued for the protocol.
  template <class Result, class Job>
  void run(Worker& worker, Result result, Job job) {
    worker.run([result = std::move(result),
                job = std::move(job)]() mutable { return attempt(std::move(result), job); },
               [this](std::future<Result> done) { events.emplace_back(done.get()); });
  }

  /// Has `job` fill in an event. What it throws becomes the event's `failure` or `refusal`.
  template <class Result, class Job>
  static Result attempt(Result result, Job&& job) {
    try {
      job(result);
    } catch (const std::exception& error) {
      if constexpr (requires { result.failure; }) {
        result.failure = error.what();
      } else {
        result.refusal = Refusal{error.what(), dynamic_cast<const UsageError*>(&error) != nullptr};
      }
    }
    return result;
  }

  std::deque<Event> events;  ///< For the protocol. Only the main thread uses it.
  Inbox inbox;
  Worker cooking{inbox};
  Worker storing{inbox};  ///< The one thread that uses HDF5, and that runs collective jobs.
  Worker vetting{inbox};
  Worker reducing{inbox};
  Worker journalling{inbox};  ///< For swaps, which must not queue behind a large step.
};

}  // namespace jitstager::stager
