// A reader of a run's whole steps, in order. It takes a step from the stagers, which filter it,
// while they have it on show, and otherwise from its file, which it filters itself.
#pragma once

#include <set>

#include "formats/wire/run/catalogue.hpp"
#include "smarttap/transport/call.hpp"
#include "stager/live/subscriber_cache.hpp"

namespace jitstager::stager {

struct SubscribeOptions {
  std::string out;
  std::string stream;  ///< Empty for the run's only one, or else "atoms".
  wire::Operator op;
  bool latest = false;
  std::optional<int64_t> piece;
  /// Readers share a step's rows, or the piece's, in equal runs before their filters.
  uint32_t rank = 0;
  uint32_t ranks = 1;
  double timeout = 60;  ///< For a run to start, or to answer again.
};

struct Delivery {
  files::StepHeader header;  ///< Of the whole stored step. Its times are on this host's clock.
  wire::Table table;
  wire::Faults faults;
  uint64_t missed = 0;  ///< Steps before it that were wanted, and are neither on show nor stored.
  bool is_from_file = false;
};

/// One thread uses it, which may use HDF5 for nothing else meanwhile.
class Subscription {
 public:
  explicit Subscription(SubscribeOptions options);

  /// The next step is the first from this one on, even if only the latest are wanted.
  void seek(uint64_t step);

  /// Nothing if no step has come within `seconds`, or if has_ended().
  std::optional<Delivery> next(double seconds);
  /// The run is over, and all its steps have been given.
  bool has_ended() const { return has_ended_; }
  /// Since the last delivery.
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
  std::optional<Delivery> look_at_files();
  /// Moves on past the step, whether or not it has a file.
  std::optional<Delivery> read_file(uint64_t step);
  uint64_t count_removed(uint64_t first, uint64_t end);
  files::Rows share_of(const files::StepHeader& header) const;
  bool wants_latest() const { return options_.latest && !is_seeking_; }

  SubscribeOptions options_;
  wire::RunDirectory run_;
  wire::Catalogue catalogue_;
  uint64_t id_;
  std::optional<Link> link_;
  std::unique_ptr<KernelCache> kernels_;  ///< Only once a file is to be filtered.
  wire::TablePool tables_;
  std::set<uint64_t> superseded_;
  std::set<uint64_t> removed_;
  uint64_t journal_read_ = 0;  ///< How far it has been read for those.
  uint64_t next_ = 0;
  std::optional<uint64_t> off_show_;  ///< A step that some stager no longer had.
  uint64_t missed_ = 0;
  double last_heard_;
  bool is_seeking_ = false;
  bool run_stores_ = true;
  bool has_ended_ = false;
  std::optional<std::set<uint64_t>> last_files_;  ///< Once the run is over.
};

}  // namespace jitstager::stager
