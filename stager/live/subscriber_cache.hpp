// The latest steps that one stager keeps in memory for subscribers. The storing thread adds steps.
// Each subscriber's requests are answered on its own connection thread, so one that is slow or dead
// delays nothing else. Thread-safe.
#pragma once

#include <condition_variable>

#include "stager/control/command_server.hpp"
#include "stager/store/storer.hpp"

namespace jitstager::stager {

struct StepNotice;
struct Portion;

/// A subscriber's request to stager 0, which waits briefly for a step with an index of at least
/// `from`.
struct Await {
  using Reply = StepNotice;
  uint64_t subscriber = 0;
  std::string stream;
  uint64_t from = 0;
  bool latest = false;
  /// The subscriber wants to hear only of steps that are settled, and not of cached ones.
  bool only_settled = false;
  double seconds = 0;
};

/// Stager 0's reply to an Await.
struct StepNotice {
  uint64_t settled = 0;  ///< Each step before this one has its file by now, or never will.
  /// The header of the first cached step from `from` on, or of the latest if that was asked for.
  std::optional<files::StepHeader> header;
  std::vector<uint64_t> first_rows;
};

/// Asks a stager for its rows of a range.
struct Fetch {
  /// It is empty if the step is no longer cached. Otherwise the columns follow it.
  using Reply = std::optional<Portion>;
  std::string stream;
  uint64_t step = 0;
  uint64_t first_row = 0;
  uint64_t end_row = 0;
  wire::Operator op;
};

/// Asks a stager for its cells of one reader's share_of() an array. Only a run that stores nothing
/// caches cells.
struct FetchCells {
  /// The size of the pack_cells() that follows. It is empty if the step is no longer cached.
  using Reply = std::optional<uint64_t>;
  std::string stream;
  uint64_t step = 0;
  std::string array;
  uint32_t rank = 0;
  uint32_t ranks = 1;
};

struct Portion {
  wire::Schema schema;
  uint64_t rows = 0;
  wire::Faults faults;
};

JITSTAGER_DECLARE_JSON(Await);
JITSTAGER_DECLARE_JSON(StepNotice);
JITSTAGER_DECLARE_JSON(Fetch);
JITSTAGER_DECLARE_JSON(FetchCells);
JITSTAGER_DECLARE_JSON(Portion);

class SubscriberCache {
 public:
  SubscriberCache(const Launch& launch, KernelCache& kernels, uint32_t rank)
      : launch_(launch), kernels_(kernels), rank_(rank) {}

  /// Caches this stager's rows of a step, and evicts the oldest steps beyond the limits.
  void show(ShownStep step);
  /// Records that the steps before `end` are stored or never will be. Stager 0 calls it, for a
  /// stream and for its stream of bonds.
  void note_settled(const std::string& stream, uint64_t end);
  /// Whether the stream's steps should be cached: it has a subscriber, or the run stores nothing.
  bool is_watched(const std::string& stream);
  /// Whether some subscriber has yet to ask for a step that has no file.
  bool has_laggards();
  /// Wakes the requests that are waiting, and keeps later ones from waiting.
  void close();

  StepNotice answer(const Await& await);
  CommandReply answer(const Fetch& fetch);
  CommandReply answer(const FetchCells& fetch);

 private:
  struct CachedStream {
    std::map<uint64_t, std::shared_ptr<const ShownStep>> steps;
    uint64_t shown = 0;  ///< One past the last step that was cached.
    uint64_t settled = 0;
  };

  struct Watcher {
    std::string stream;
    uint64_t from = 0;
    double last_seen = 0;
  };

  void drop_silent_subscribers();
  /// Null if the step is no longer cached.
  std::shared_ptr<const ShownStep> find(const std::string& stream, uint64_t step);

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
