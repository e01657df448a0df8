// The tap's background thread. It finds the run, offers blocks to the stager and frees them once
// they are stored. If the stagers are lost, it spills those blocks and all later ones.
#pragma once

#include <atomic>
#include <condition_variable>
#include <deque>
#include <mutex>
#include <thread>

#include "formats/wire/run_directory.hpp"
#include "smarttap/buffer_pool.hpp"
#include "smarttap/kernel_supply.hpp"
#include "smarttap/stager_link.hpp"

namespace jitstager::tap {

/// The public functions are thread-safe.
class Courier {
 public:
  Courier(wire::RunDirectory run, Identity identity, BufferPool& pool);
  ~Courier();

  KernelSupply& kernels() { return kernels_; }
  double kernel_time_limit() const { return kernel_time_limit_; }

  void submit(Parcel parcel);

  /// A buffer from the pool, waiting for room while there is progress. Throws Error if none comes.
  std::unique_ptr<Buffer> acquire(const wire::Schema& schema, uint64_t rows);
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
  void adopt(const wire::Contact& contact);
  void search();
  void converse(bool closing);
  void handle(wire::Message& message);
  void give_up(const std::string& reason);
  uint64_t first_unused_step() const;
  void spill(const Parcel& parcel);
  void finish(Parcel& parcel);
  void sleep(double seconds);
  bool is_stuck(double since) const;

  const wire::RunDirectory run_;
  const Identity identity_;
  BufferPool& pool_;
  std::atomic<double> kernel_time_limit_ = 1;
  std::atomic<double> timeout_ = wire::TapSettings{}.timeout;
  std::atomic<double> last_progress_ = 0;
  std::atomic<double> waiting_since_ = 0;

  std::mutex mutex_;  // Guards the members down to link_, which only the thread changes.
  std::condition_variable changed_;
  std::vector<Parcel> inbox_;
  size_t unfinished_ = 0;
  bool woken_ = false;
  bool closing_ = false;
  bool stopped_ = false;
  std::optional<std::string> loss_;
  std::optional<std::string> warning_;
  std::unique_ptr<StagerLink> link_;

  // The thread's own.
  Mode mode_ = Mode::searching;
  std::string spill_directory_;
  std::optional<uint64_t> first_step_;
  bool mapped_ = false;
  bool said_close_ = false;
  bool unvetted_is_safe_ = false;
  std::string reason_for_spilling_;  ///< Until the first spill has told the user.
  std::deque<Parcel> parcels_;
  size_t offered_ = 0;  ///< How many of parcels_, from the front.
  double next_search_ = 0;

  KernelSupply kernels_;
  std::thread thread_;
};

}  // namespace jitstager::tap
