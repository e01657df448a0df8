// Reads a run's whole steps, in order. While a step is in the stagers' caches, they filter it and
// send it. Otherwise it is read from its file and filtered here.
#pragma once

#include <set>

#include "formats/wire/run/catalogue.hpp"
#include "smarttap/transport/call.hpp"
#include "stager/live/subscriber_cache.hpp"

namespace jitstager::stager {

struct SubscribeOptions {
  std::string out;
  std::string stream;  ///< If empty, the run's wire::default_stream() is read.
  wire::Operator op;
  bool latest = false;
  std::optional<int64_t> piece;
  /// A step's rows, or the piece's, are split into `ranks` equal ranges before they are filtered.
  /// This reader gets the range numbered `rank`.
  uint32_t rank = 0;
  uint32_t ranks = 1;
  double timeout = 60;  ///< Seconds to wait for a run to start, or to answer again.
  /// The arrays of which this reader gets its share_of(), where a step has them. Empty for all.
  std::optional<std::vector<std::string>> arrays;
};

struct Delivery {
  files::StepHeader header;  ///< It describes the whole step. Times are on this host's clock.
  files::StepData data;      ///< The records are in one table, and an array's cells in one write.
  wire::Faults faults;
  uint64_t missed = 0;  ///< Wanted steps before this one that were neither cached nor stored.
  bool is_from_file = false;
};

/// Not thread-safe. It calls HDF5, so no other thread may use HDF5 meanwhile.
class Subscription {
 public:
  explicit Subscription(SubscribeOptions options);

  /// The next step is the first from this one on, even if only the latest are wanted.
  void seek(uint64_t step);

  /// Returns nullopt if no step has come within `seconds`, or if has_ended().
  std::optional<Delivery> next(double seconds);
  /// The run is over, and all its steps have been given.
  bool has_ended() const { return has_ended_; }
  /// The steps that have been missed since the last delivery.
  uint64_t missed() const { return missed_; }
  /// Waits until the run has begun and its stream is known. Empty if it has ended without one.
  std::string await_stream();

 private:
  const std::string& stream() const { return options_.stream; }
  struct Link {
    std::string key;
    std::vector<transport::Address> stagers;
    double clock_offset = 0;
  };

  bool connect();
  bool choose_stream(const std::vector<std::string>& streams);
  std::optional<Delivery> ask_stagers(double seconds);
  std::optional<Delivery> fetch(const StepNotice& notice);
  /// Returns false if the step is no longer cached.
  bool fetch_arrays(Delivery& delivery) const;
  std::vector<grid::Array> wanted_arrays(const files::StepHeader& header) const;
  std::optional<Delivery> look_at_files();
  /// Reads a step from its file. If it has none, skips the step and returns nullopt.
  std::optional<Delivery> read_file(uint64_t step);
  /// Null unless the step is only journalled, and has not been removed.
  const files::StepSummary* find_journalled(uint64_t step);
  uint64_t count_removed(uint64_t first, uint64_t end);
  files::Rows share_of(const files::StepHeader& header) const;
  bool wants_latest() const { return options_.latest && !is_seeking_; }

  SubscribeOptions options_;
  wire::RunDirectory run_;
  wire::Catalogue catalogue_;
  uint64_t id_;
  std::optional<Link> link_;
  std::unique_ptr<KernelCache> kernels_;  ///< Created when a file is first filtered.
  wire::TablePool tables_;
  std::set<uint64_t> superseded_;
  std::set<uint64_t> removed_;
  uint64_t journal_read_ = 0;  ///< How much of the journal has been read for `removed_`.
  std::map<uint64_t, files::StepSummary> journalled_;
  uint64_t steps_read_ = 0;  ///< The same for `journalled_`.
  uint64_t next_ = 0;
  std::optional<uint64_t> evicted_;  ///< A step that some stager no longer had.
  uint64_t missed_ = 0;
  double last_heard_;
  bool is_seeking_ = false;
  bool run_stores_ = true;
  bool has_ended_ = false;
  /// The run's steps, listed once after it has ended.
  std::optional<std::set<uint64_t>> last_files_;
};

}  // namespace jitstager::stager
