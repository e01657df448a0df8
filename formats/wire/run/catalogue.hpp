// Where a run's stored steps are: in files of their own, or in its pack.
#pragma once

#include "formats/wire/run/pack.hpp"
#include "formats/wire/run/run_directory.hpp"

namespace jitstager::wire {

struct Location {
  Path path;
  std::optional<uint64_t> offset;  ///< Of its span, if the file is a pack.
};

inline Path pack_of(const RunDirectory& run) { return run.root() / "steps.pack"; }
/// Only a cache: what it lacks is found in the pack.
inline Path pack_index_of(const RunDirectory& run) { return run.root() / "steps.index"; }

/// One thread uses it. It follows a live run.
class Catalogue {
 public:
  /// With `searches` it looks once, now, through the parts of the pack that the index does not
  /// cover.
  explicit Catalogue(RunDirectory run, bool searches = true);

  std::optional<Location> find(const std::string& stream, uint64_t step);
  ByStep<Location> steps();

  /// Those that only the search has found.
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
  std::map<uint64_t, uint64_t> ends_;  ///< Of the spans, by offset.
  std::vector<Span> unindexed_;
  uint64_t index_read_ = 0;
};

}  // namespace jitstager::wire
