#include "stager/pipeline/pack_space.hpp"

#include <algorithm>

#include <fcntl.h>

#include <utility>

namespace jitstager::stager {

PackSpace::PackSpace(const wire::RunDirectory& run)
    : index_(pack_index_of(run), O_RDWR | O_CREAT | O_APPEND) {
  const posix::File pack(pack_of(run), O_WRONLY | O_CREAT);
  const wire::Catalogue catalogue(run);
  holes_ = catalogue.holes();
  if (pack.size() > holes_.back().first)
    std::filesystem::resize_file(pack_of(run), holes_.back().first);
  pack.sync();
  posix::File(run.root(), O_RDONLY | O_DIRECTORY).sync();
  char last = '\n';
  if (index_.size() > 0) index_.read_at(index_.size() - 1, &last, 1);
  if (last != '\n') index_.write("\n");
  for (const wire::Span& span : catalogue.unindexed()) enter(span);
}

uint64_t PackSpace::claim(uint64_t bytes) {
  // Work that is done again takes as many bytes as before, so a close fit comes first.
  auto hole = std::ranges::find_if(
      holes_, [bytes](const auto& one) { return one.second - one.first == bytes; });
  if (hole == holes_.end())
    hole = std::ranges::find_if(
        holes_, [bytes](const auto& one) { return one.second - one.first > bytes; });
  return std::exchange(hole->first, hole->first + bytes);
}

}  // namespace jitstager::stager
