// The tap's background thread. It finds the run, offers blocks to the stager and frees them once
// they are stored. While the stagers are lost it spills, and keeps looking for them or for new
// ones.
#pragma once

#include <atomic>
#include <condition_variable>
#include <deque>
#include <mutex>
#include <thread>

#include "smarttap/async_compiler.hpp"
#include "smarttap/backlog.hpp"
#include "smarttap/buffer_pool.hpp"
#include "smarttap/stager_link.hpp"

namespace jitstager::tap {

/// The public functions are thread-safe.
class ProgressThread {
 public:
  ProgressThread(wire::RunDirectory run, Identity identity, BufferPool& pool);
  ~ProgressThread();

  const Identity& identity() const { return identity_; }
  AsyncCompiler& kernels() { return kernels_; }
  double kernel_time_limit() const { return kernel_time_limit_; }

  /// The pending block gets a copy of `info`. In a steady run this allocates nothing.
  void submit(PendingBlock pending, const wire::StepInfo& info);
  void report_phases(const wire::Phases& phases);

  /// A buffer for the pending block, as --when-full says: null if the step is to be dropped, and
  /// one beyond the budget if it is to be spilled. Throws Error if waiting leads nowhere.
  std::unique_ptr<Buffer> acquire(const wire::Schema& schema, uint64_t rows, PendingBlock& pending);
  /// Tells the stagers that the simulation waits for them, for as long as `wait` takes.
  void wait_during(const std::function<void()>& wait);
  /// Waits until every block has been stored or spilled.
  void flush();
  /// Flushes and leaves the run, giving stagers that make no progress at most `patience` seconds.
  void close(double patience);

  /// Throws Error, once, if a block has been lost.
  void report_loss();
  std::optional<std::string> take_warning();

 private:
  enum class Mode { searching, connected, spilling, discarding };

  /// Marks the simulation as waiting for us, which starts the clock on the stagers.
  class Waiting;

  void wake();
  void run();
  bool turn();
  bool turn_without_stagers(bool closing);
  bool survive(const char* cause, bool has_failed_before);
  void adopt(const wire::Contact& contact);
  void search(bool closing);
  void speak(bool closing);
  void listen();
  void handle(wire::Message& message);
  void connect(const wire::OperatorSchedule& operator_schedule);
  void check_deadlines();
  void use_disk(const std::function<void()>& work);
  void give_up(const std::string& reason);
  std::string read_run_id() const;
  void leave_replaced_run();
  uint64_t count_earlier_steps() const;
  uint64_t first_unused_step() const;
  void number_steps_alone();
  void spill_all();
  void free_block(PendingBlock& pending, const std::string& loss);
  void warn(std::string text);
  void sleep(double seconds);
  double timeout() const { return std::min<double>(timeout_, patience_); }
  bool is_stuck(double since) const;

  const wire::RunDirectory run_;
  const Identity identity_;
  BufferPool& pool_;
  std::atomic<double> kernel_time_limit_ = 1;
  std::atomic<double> timeout_ = wire::TapSettings{}.timeout;
  std::atomic<double> patience_ = HUGE_VAL;
  std::atomic<double> last_progress_ = 0;
  std::atomic<double> waiting_since_ = 0;
  std::atomic<wire::WhenFull> when_full_ = wire::WhenFull::wait;  ///< What applies just now.
  std::atomic<bool> overflowing_ = false;  ///< A pending block beyond the budget is in memory.
  bool has_dropped_ = false;               ///< The simulation's thread's own.

  std::mutex mutex_;  // Guards the members down to link_, which only the thread changes.
  std::condition_variable changed_;
  std::vector<PendingBlock> inbox_;
  std::vector<wire::StepInfo> used_infos_;  ///< For the room that their attributes have.
  std::optional<wire::Phases> phases_;
  size_t unfinished_ = 0;
  bool woken_ = false;
  bool closing_ = false;
  bool stopped_ = false;
  std::optional<std::string> loss_;
  std::optional<std::string> warning_;
  std::unique_ptr<StagerLink> link_;

  // The thread's own.
  Mode mode_ = Mode::searching;
  wire::TapSettings settings_;
  std::vector<PendingBlock>
      ended_;               ///< It trades places with the inbox, so that both keep their room.
  size_t ended_taken_ = 0;  ///< How many of those have moved on to the backlog.
  Backlog backlog_;
  std::deque<wire::Message> received_;  ///< From the present link, and not handled yet.
  std::string waiting_for_;             ///< Who holds the stagers up, by their last heartbeat.
  uint64_t earlier_steps_ = 0;
  std::string run_id_;  ///< Of the run that it has been connected to.
  uint64_t next_offer_ = 0;
  bool mapped_ = false;
  bool has_no_stagers_ = false;      ///< The launcher runs none, and has itself vetted the snippet.
  std::string reason_for_spilling_;  ///< Until the first spill has told the user.
  double next_search_ = 0;
  std::string failed_key_;  ///< Of the stagers that were last given up on,
  double retry_at_ = 0;     ///< and when to try those same ones again.
  int failures_ = 0;

  AsyncCompiler kernels_;
  std::thread thread_;
};

}  // namespace jitstager::tap
