// The latest steps that one stager holds for subscribers. They come and fetch what they want, on
// threads of their own, so one that is slow or dead holds nothing up. Thread-safe.
#pragma once

#include <condition_variable>

#include "stager/control/command_server.hpp"
#include "stager/store/storer.hpp"

namespace jitstager::stager {

/// A subscriber's question to stager 0. It waits a little for a step from `from` on.
struct Await {
  uint64_t subscriber = 0;
  std::string stream;
  uint64_t from = 0;
  bool latest = false;
  bool only_settled = false;  ///< What is on show is of no use to it.
  double seconds = 0;
};

struct StepNotice {
  uint64_t settled = 0;  ///< Each step before this one has its file by now, or never will.
  /// Of the first step on show from `from` on, or of the latest.
  std::optional<files::StepHeader> header;
  std::vector<uint64_t> first_rows;
};

/// Asks a stager for its rows of a range. The answer is null if the step is no longer on show, and
/// otherwise a Portion, whose columns follow.
struct Fetch {
  std::string stream;
  uint64_t step = 0;
  uint64_t first_row = 0;
  uint64_t end_row = 0;
  wire::Operator op;
};

struct Portion {
  wire::Schema schema;
  uint64_t rows = 0;
  wire::Faults faults;
};

JITSTAGER_DECLARE_JSON(Await);
JITSTAGER_DECLARE_JSON(StepNotice);
JITSTAGER_DECLARE_JSON(Fetch);
JITSTAGER_DECLARE_JSON(Portion);

class SubscriberCache {
 public:
  SubscriberCache(const Launch& launch, KernelCache& kernels, uint32_t rank)
      : launch_(launch), kernels_(kernels), rank_(rank) {}

  void show(const OutputStep& output_step);
  /// On stager 0, for the stream and its bonds.
  void note_settled(const std::string& stream, uint64_t end);
  bool is_watched(const std::string& stream);
  /// Whether some subscriber has yet to ask for a step that has no file.
  bool has_laggards();
  /// Nobody waits any longer.
  void close();

  StepNotice answer(const Await& await);
  CommandReply answer(const Fetch& fetch);

 private:
  struct CachedStream {
    std::map<uint64_t, std::shared_ptr<const OutputStep>> steps;
    uint64_t shown = 0;  ///< The step after the last that was shown.
    uint64_t settled = 0;
  };

  struct Watcher {
    std::string stream;
    uint64_t from = 0;
    double last_seen = 0;
  };

  void forget_the_silent();

  const Launch& launch_;
  KernelCache& kernels_;
  const uint32_t rank_;
  std::mutex mutex_;
  std::condition_variable changed_;
  std::map<std::string, CachedStream> streams_;
  std::map<uint64_t, Watcher> watchers_;
  uint64_t bytes_ = 0;
  bool closed_ = false;
};

}  // namespace jitstager::stager
