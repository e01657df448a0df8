// Where a run's stored steps are: in files of their own, or in its pack.
#pragma once

#include "formats/wire/run/pack.hpp"
#include "formats/wire/run/run_directory.hpp"

namespace jitstager::wire {

struct Location {
  Path path;
  std::optional<uint64_t> offset;  ///< Where the step's span starts, if the file is a pack.
};

inline Path pack_of(const RunDirectory& run) { return run.root() / "steps.pack"; }
/// The index is only a cache. What it lacks is found by searching the pack.
inline Path pack_index_of(const RunDirectory& run) { return run.root() / "steps.index"; }

/// It is not thread-safe. It also finds steps that a live run stores after it was made.
class Catalogue {
 public:
  /// With `searches` it looks once, now, through the parts of the pack that the index does not
  /// cover.
  explicit Catalogue(RunDirectory run, bool searches = true);

  std::optional<Location> find(const std::string& stream, uint64_t step);
  ByStep<Location> steps();

  /// Returns the spans that the search has found and the index lacks.
  const std::vector<Span>& unindexed() const { return unindexed_; }
  /// The start and end of each part of the pack that no span covers. The last has no end.
  std::vector<std::pair<uint64_t, uint64_t>> holes() const;

  /// The index's line for a span.
  static std::string line_for(const Span& span);

 private:
  void read_index();
  void add(const Span& span);

  RunDirectory run_;
  ByStep<uint64_t> offsets_;
  std::map<uint64_t, uint64_t> ends_;  ///< Where each span ends, by its offset.
  std::vector<Span> unindexed_;
  uint64_t index_read_ = 0;
};

}  // namespace jitstager::wire
