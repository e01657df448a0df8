// Threads for slow work, so that neither a sync nor a compilation delays a heartbeat. All state is
// the main thread's: a job gets copies, and its result is applied back on the main thread.
#pragma once

#include <atomic>
#include <condition_variable>
#include <deque>
#include <functional>
#include <future>
#include <memory>
#include <mutex>
#include <thread>
#include <utility>

#include "formats/posix/clock.hpp"
#include "formats/posix/process.hpp"

namespace jitstager::stager {

/// Calls for the main thread to make. Any thread may post.
class Inbox {
 public:
  explicit Inbox(std::function<void()> wake) : wake_(std::move(wake)) {}

  void post(std::function<void()> call) {
    const std::scoped_lock lock(mutex_);
    if (closed_) return;
    calls_.push_back(std::move(call));
    wake_();
  }

  /// Returns whether there were any.
  bool run_posted() {
    std::unique_lock lock(mutex_);
    const auto calls = std::exchange(calls_, {});
    lock.unlock();
    for (const auto& call : calls) call();
    return !calls.empty();
  }

  /// Drops what has been posted and what will be.
  void close() {
    const std::scoped_lock lock(mutex_);
    closed_ = true;
    calls_.clear();
  }

 private:
  std::function<void()> wake_;
  std::mutex mutex_;
  std::deque<std::function<void()>> calls_;
  bool closed_ = false;
};

class Worker {
 public:
  explicit Worker(Inbox& inbox)
      : inbox_(inbox), thread_(posix::start_quiet_thread([this] { loop(); })) {
    ::pthread_getcpuclockid(thread_.native_handle(), &cpu_clock_);
  }

  /// Finishes the job under way, and drops the rest.
  ~Worker() {
    {
      const std::scoped_lock lock(mutex_);
      stopping_ = true;
    }
    changed_.notify_one();
    thread_.join();
  }

  /// Jobs run in order. `done` gets a ready future, whose get() throws what the job threw.
  template <class Job, class Done>
  void run(Job job, Done done) {
    ++unfinished_;
    const std::scoped_lock lock(mutex_);
    jobs_.emplace_back([this, job = std::move(job), done = std::move(done)]() mutable {
      std::packaged_task<decltype(job())()> task(std::move(job));
      auto result = std::make_shared<decltype(task.get_future())>(task.get_future());
      task();
      inbox_.post([this, result, done = std::move(done)]() mutable {
        --unfinished_;
        done(std::move(*result));
      });
    });
    changed_.notify_one();
  }

  bool is_busy() const { return unfinished_ > 0; }
  /// Any thread may ask.
  double cpu_time() const { return posix::read_clock(cpu_clock_); }

 private:
  void loop() {
    std::unique_lock lock(mutex_);
    while (true) {
      changed_.wait(lock, [this] { return stopping_ || !jobs_.empty(); });
      if (stopping_) return;
      std::function<void()> job = std::move(jobs_.front());
      jobs_.pop_front();
      lock.unlock();
      std::exchange(job, nullptr)();
      lock.lock();
    }
  }

  Inbox& inbox_;
  size_t unfinished_ = 0;
  std::mutex mutex_;
  std::condition_variable changed_;
  std::deque<std::function<void()>> jobs_;
  bool stopping_ = false;
  clockid_t cpu_clock_{};
  std::thread thread_;
};

}  // namespace jitstager::stager
