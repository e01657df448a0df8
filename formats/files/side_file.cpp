#include "formats/files/side_file.hpp"

#include <fmt/format.h>
#include <xxhash.h>

#include "formats/posix/error.hpp"

namespace jitstager::files {
namespace {

struct SidePreamble {
  std::array<char, 8> magic{'J', 'S', 'S', 'I', 'D', 'E', '\n', '\0'};
  uint64_t version = side_format_version;
  uint64_t checksum = 0;  ///< XXH3 of all that follows.
};

}  // namespace

void write_side_file(const Path& path, const std::vector<Dataset>& datasets) {
  const std::string bytes = to_binary(datasets);
  const SidePreamble preamble{.checksum = XXH3_64bits(bytes.data(), bytes.size())};
  std::filesystem::create_directories(path.parent_path());
  posix::publish_file(path, {{reinterpret_cast<const char*>(&preamble), sizeof preamble}, bytes},
                      posix::Durability::synced);
}

std::vector<Dataset> read_side_file(const Path& path) {
  const std::string whole = posix::read_file(path);
  SidePreamble preamble;
  const std::string_view bytes =
      std::string_view(whole).substr(std::min(sizeof preamble, whole.size()));
  if (!bytes.empty()) std::memcpy(&preamble, whole.data(), sizeof preamble);
  if (preamble.magic == SidePreamble().magic && preamble.version > side_format_version) {
    throw Error(fmt::format("the format version of {}, {}, needs a newer JITStager", path.string(),
                            preamble.version));
  }
  if (preamble.checksum != XXH3_64bits(bytes.data(), bytes.size()))
    throw Error(path.string() + " is damaged: it does not match its checksum");
  return from_binary(bytes);
}

}  // namespace jitstager::files
