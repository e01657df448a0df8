#include "formats/files/shared_file.hpp"

#include <algorithm>

namespace jitstager::files {

JITSTAGER_DEFINE_JSON(Fragment, offset, bytes)

OwnPages set_ends_aside(uint64_t offset, const std::vector<std::string_view>& pieces,
                        std::vector<Fragment>* ends) {
  uint64_t end = offset;
  for (const std::string_view piece : pieces) end += piece.size();
  const uint64_t page = ends != nullptr ? shared_page_size : 1;
  const uint64_t own_start = std::min(posix::round_up(offset, page), end);
  const uint64_t own_end = std::max(end / page * page, own_start);
  OwnPages own{own_start, own_end - own_start};
  for (std::string_view piece : pieces) {
    while (!piece.empty()) {
      const uint64_t stop = offset < own_start ? own_start : offset < own_end ? own_end : end;
      const std::string_view part = piece.substr(0, stop - offset);
      if (ends == nullptr || (offset >= own_start && offset < own_end)) {
        own.pieces.push_back(part);
      } else if (!ends->empty() && ends->back().offset + ends->back().bytes.size() == offset) {
        ends->back().bytes += part;
      } else {
        ends->push_back({offset, std::string(part)});
      }
      offset += part.size();
      piece.remove_prefix(part.size());
    }
  }
  return own;
}

void write_range(const posix::File& file, uint64_t offset,
                 const std::vector<std::string_view>& pieces, std::vector<Fragment>* ends) {
  const OwnPages own = set_ends_aside(offset, pieces, ends);
  file.write_all_at(own.offset, own.pieces);
}

void write_ends(const posix::File& file, const std::vector<Fragment>& ends) {
  for (const Fragment& end : ends) file.write_at(end.offset, end.bytes);
  file.sync();
}

}  // namespace jitstager::files
