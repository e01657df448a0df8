// The tap's background thread. It takes blocks from the simulation's thread, and does with them,
// the fabric and the disk what TapSession decides.
#pragma once

#include <atomic>
#include <condition_variable>
#include <deque>
#include <mutex>
#include <thread>

#include "smarttap/async_compiler.hpp"
#include "smarttap/backlog.hpp"
#include "smarttap/buffer_pool.hpp"
#include "smarttap/held_blocks.hpp"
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

  /// Has the pages for a first block of this size touched in the background.
  void reserve(uint64_t bytes);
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
  bool is_asked_to_stop() const { return is_asked_to_stop_; }
  /// From the first call on, the stagers know that the simulation can change its interval.
  int32_t requested_interval() {
    takes_interval_ = true;
    return requested_interval_;
  }

 private:
  /// Marks the simulation as waiting for us, which starts the clock on the stagers.
  class Waiting;

  void wake();
  void run();
  void turn();
  bool take_ended_blocks();
  void add_to_backlog(PendingBlock& pending);
  void advance_held_blocks(bool lets_go);
  void report_held(wire::Frame frame, features::Pass pass);
  void survive(const char* cause, bool has_failed_before);
  void speak();
  void listen();
  void hear(wire::Message& message);

  /// Gives the session the event, and carries out what it decides.
  template <class Event>
  void tell_session(const Event& event);
  void carry_out(const action::ReadContact&);
  void carry_out(const action::InspectRun& inspect);
  void carry_out(const action::ChooseFirstStep&);
  void carry_out(const action::Configure& configure);
  void carry_out(const action::FollowFixedSchedule& follow);
  void carry_out(const action::Connect& connect);
  void carry_out(const action::StartOver&) {
    kernels_.start_over();
    held_.start_over();
  }
  void carry_out(const action::Disconnect& disconnect);
  void carry_out(const action::LeaveReplacedRun&);
  void carry_out(const action::Offer& offer);
  void carry_out(const action::ReportHeld& held) {
    report_held(backlog_.block(held.step).frame, features::Pass::final);
  }
  void carry_out(const action::SendEnded& ended) {
    link_->send(wire::Ended{*backlog_.first_step + ended.end});
  }
  void carry_out(const action::SendClose&) { link_->close(); }
  void carry_out(const action::Spill& spill);
  void carry_out(const action::ForgetStored& stored) { backlog_.forget_stored(stored.steps); }
  void carry_out(const action::Settle& settle) {
    backlog_.settle(settle.end);
    held_.settle(settle.end);
  }
  void carry_out(const action::WarnOfPassedOver& passed_over);
  void carry_out(const action::Stop&) { is_running_ = false; }

  void use_disk(const std::function<void()>& work);
  uint64_t count_earlier_steps() const;
  uint64_t first_unused_step(const Path& spill_directory) const;
  void free_block(PendingBlock& pending, const std::string& loss);
  void warn(std::string text);
  void sleep(double seconds);
  double timeout() const { return std::min<double>(timeout_, patience_); }

  const wire::RunDirectory run_;
  const Identity identity_;
  BufferPool& pool_;
  std::atomic<double> kernel_time_limit_ = 1;
  std::atomic<double> timeout_ = wire::TapSettings{}.timeout;
  std::atomic<double> patience_ = HUGE_VAL;
  std::atomic<double> last_progress_ = 0;
  std::atomic<double> waiting_since_ = 0;
  std::atomic<wire::WhenFull> when_full_ = wire::WhenFull::wait;  ///< What applies just now.
  std::atomic<bool> waits_for_kernels_ = false;
  std::atomic<bool> is_asked_to_stop_ = false;
  std::atomic<bool> takes_interval_ = false;
  std::atomic<int32_t> requested_interval_ = 0;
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
  TapSession session_;
  bool is_running_ = true;
  Path spill_directory_;
  /// It trades places with the inbox, so that both keep their room.
  std::vector<PendingBlock> ended_;
  size_t ended_taken_ = 0;  ///< How many of those have moved on to the backlog.
  Backlog backlog_;
  std::deque<wire::Message> received_;  ///< From the present link, and not handled yet.
  uint64_t earlier_steps_ = 0;
  double last_freed_ = 0;

  AsyncCompiler kernels_;
  HeldBlocks held_;  ///< They follow those of the backlog.
  std::thread thread_;
};

}  // namespace jitstager::tap
