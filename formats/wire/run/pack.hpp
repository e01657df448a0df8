// The extents of a packed run's one file. A step is a span of them: its header, and then the rows
// of each writer. docs/formats.md has the bytes.
#pragma once

#include <array>
#include <optional>

#include "formats/posix/file.hpp"

namespace jitstager::wire {

constexpr uint32_t pack_format_version = 1;

/// An extent is this head, its payload, and the XXH3 hash of both.
struct ExtentHead {
  enum Kind : uint32_t { header, rows };

  std::array<char, 8> magic = {'J', 'S', 'E', 'X', 'T', 'N', 'T', '\n'};
  uint32_t version = pack_format_version;
  Kind kind = header;
  uint64_t size = 0;  ///< The payload's size in bytes.
  uint64_t step = 0;
  /// For a header this is the size of the whole span, and the payload starts with the stream's name
  /// and a zero byte. For rows it is the index of the first row within the step.
  uint64_t number = 0;
};

constexpr uint64_t extent_size(uint64_t payload) { return sizeof(ExtentHead) + payload + 8; }

struct Span {
  std::string stream;
  uint64_t step = 0;
  uint64_t offset = 0;
  uint64_t size = 0;
};

/// Returns the payload of the extent at the start of `bytes`, or nullopt if that is incomplete or
/// damaged. Throws Error for an extent of a newer format.
std::optional<std::string_view> open_extent(std::string_view bytes, ExtentHead& head);

/// Returns the intact spans that lie wholly between two offsets. It skips what is damaged or
/// unfinished.
std::vector<Span> find_spans(const posix::File& pack, uint64_t first, uint64_t end);

}  // namespace jitstager::wire
