#include "formats/files/seal.hpp"

#include <fcntl.h>
#include <xxhash.h>

#include <algorithm>

namespace jitstager::files {

JITSTAGER_DEFINE_JSON(Seal, columns, checksum)

Seal Seal::of(const Path& path, Extents columns) {
  const posix::File file(path, O_RDONLY);
  const posix::Mapping mapping(file, 0, file.size(), false);
  const std::string_view bytes = mapping.bytes();
  std::ranges::sort(columns);
  uint64_t checksum = bytes.size();
  uint64_t start = 0;
  const auto add_up_to = [&](uint64_t end) {
    const std::string_view between =
        bytes.substr(std::min(start, bytes.size()), std::max(end, start) - start);
    checksum = XXH3_64bits_withSeed(between.data(), between.size(), checksum);
  };
  for (const auto& [offset, size] : columns) {
    add_up_to(offset);
    start = offset + size;
  }
  add_up_to(bytes.size());
  return {std::move(columns), checksum};
}

}  // namespace jitstager::files
