#include "stager/store/pack_space.hpp"

#include <fcntl.h>

#include <algorithm>
#include <utility>

#include "formats/files/journal.hpp"

namespace jitstager::stager {
namespace {

/// The spans that the journal lists but that a scan of the pack cannot find. They were stored whole
/// and damaged later, so their room is not reused.
std::vector<wire::Span> damaged_spans(const wire::RunDirectory& run, wire::Catalogue& catalogue) {
  std::vector<wire::Span> spans;
  wire::ByStep<wire::Location> found = catalogue.steps();
  const auto holes = catalogue.holes();
  const uint64_t size = std::filesystem::file_size(pack_of(run));
  for (const auto& [stream, steps] : files::read_journal(run.journal()).steps) {
    for (const auto& [step, summary] : steps) {
      if (!summary.pack_offset || found[stream].contains(step)) continue;
      const wire::Span span{stream, step, *summary.pack_offset, summary.bytes_stored};
      const auto holds = [&](const auto& hole) {
        return hole.first <= span.offset && span.offset + span.size <= std::min(hole.second, size);
      };
      if (std::ranges::any_of(holes, holds)) spans.push_back(span);
    }
  }
  return spans;
}

}  // namespace

PackSpace::PackSpace(const wire::RunDirectory& run)
    : index_(pack_index_of(run), O_RDWR | O_CREAT | O_APPEND) {
  const posix::File pack(pack_of(run), O_WRONLY | O_CREAT);
  pack.sync();
  posix::File(run.root(), O_RDONLY | O_DIRECTORY).sync();
  char last = '\n';
  if (index_.size() > 0) index_.read_at(index_.size() - 1, &last, 1);
  if (last != '\n') index_.write("\n");
  wire::Catalogue catalogue(run);
  for (const wire::Span& span : catalogue.unindexed()) enter(span);
  for (const wire::Span& span : damaged_spans(run, catalogue)) enter(span);
  holes_ = wire::Catalogue(run).holes();
  if (pack.size() > holes_.back().first) {
    std::filesystem::resize_file(pack_of(run), holes_.back().first);
    pack.sync();
  }
}

uint64_t PackSpace::claim(uint64_t bytes) {
  // A step that is stored again after a kill has the same size as before, so try an exact fit
  // first.
  auto hole = std::ranges::find_if(
      holes_, [bytes](const auto& one) { return one.second - one.first == bytes; });
  if (hole == holes_.end())
    hole = std::ranges::find_if(
        holes_, [bytes](const auto& one) { return one.second - one.first > bytes; });
  return std::exchange(hole->first, hole->first + bytes);
}

}  // namespace jitstager::stager
