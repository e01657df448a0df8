// Hands out room in a run's pack, and keeps its index.
#pragma once

#include "formats/wire/run/catalogue.hpp"

namespace jitstager::stager {

class PackSpace {
 public:
  /// Indexes the spans that a kill has left out, and cuts off an unfinished end.
  explicit PackSpace(const wire::RunDirectory& run);

  /// In a hole that a kill has left, or else at the end.
  uint64_t claim(uint64_t bytes);
  /// For a span that is whole and synced.
  void enter(const wire::Span& span) const { index_.write(wire::Catalogue::line_for(span) + "\n"); }

 private:
  posix::File index_;
  std::vector<std::pair<uint64_t, uint64_t>> holes_;
};

}  // namespace jitstager::stager
