// Allocates room in a run's pack (the one file of --layout packed), and keeps its index. Only the
// process that holds the run's lock has one.
#pragma once

#include "formats/wire/run/catalogue.hpp"

namespace jitstager::stager {

class PackSpace {
 public:
  /// Indexes the spans that a kill has left out, and cuts off an unfinished end.
  explicit PackSpace(const wire::RunDirectory& run);

  /// Returns the offset of `bytes` of free room: in a hole that a kill has left, or else at the
  /// end.
  uint64_t claim(uint64_t bytes);
  /// Adds a span to the index. The span must be completely written and synced.
  void enter(const wire::Span& span) const { index_.write(wire::Catalogue::line_for(span) + "\n"); }

 private:
  posix::File index_;
  std::vector<std::pair<uint64_t, uint64_t>> holes_;
};

}  // namespace jitstager::stager
