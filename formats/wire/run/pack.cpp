#include "formats/wire/run/pack.hpp"

#include <xxhash.h>

#include <cstring>

#include "formats/posix/error.hpp"

namespace jitstager::wire {
namespace {

constexpr uint64_t search_window = 1 << 20;

/// Searches a pack for extents. It reads the file rather than mapping it, since a mapping would
/// raise SIGBUS at a hole on a full tmpfs, or if the end is cut off.
class Search {
 public:
  Search(const posix::File& pack, uint64_t end) : pack_(pack), end_(end) {}

  /// Returns the offset at which the next extent may start, or the end if there is none.
  uint64_t next_magic(uint64_t from) {
    const ExtentHead blank;
    const std::string_view magic(blank.magic.data(), blank.magic.size());
    // Start with a small window, as the next extent usually begins right here.
    for (uint64_t size = 2 * magic.size(); from + magic.size() <= end_;
         size = std::min(16 * size, search_window)) {
      const std::string_view window = read(from, std::min(size, end_ - from));
      if (const size_t at = window.find(magic); at != std::string_view::npos) return from + at;
      from += window.size() - magic.size() + 1;
    }
    return end_;
  }

  std::optional<Span> span_at(uint64_t offset) {
    ExtentHead head;
    const auto payload = extent_at(offset, end_ - offset, head);
    if (!payload || head.kind != ExtentHead::header || head.number > end_ - offset)
      return std::nullopt;
    Span span{std::string(payload->substr(0, payload->find('\0'))), head.step, offset, head.number};
    for (uint64_t done = extent_size(head.size); done < span.size; done += extent_size(head.size)) {
      if (!extent_at(offset + done, span.size - done, head) || head.kind != ExtentHead::rows ||
          head.step != span.step)
        return std::nullopt;
    }
    return span;
  }

 private:
  std::string_view read(uint64_t offset, uint64_t size) {
    buffer_.resize(std::max(buffer_.size(), size));
    pack_.read_at(offset, buffer_.data(), size);
    return {buffer_.data(), size};
  }

  std::optional<std::string_view> extent_at(uint64_t offset, uint64_t room, ExtentHead& head) {
    if (room < extent_size(0)) return std::nullopt;
    pack_.read_at(offset, reinterpret_cast<char*>(&head), sizeof head);
    if (head.magic != ExtentHead().magic || head.size > room - extent_size(0)) return std::nullopt;
    return open_extent(read(offset, extent_size(head.size)), head);
  }

  const posix::File& pack_;
  uint64_t end_;
  std::string buffer_;
};

}  // namespace

std::optional<std::string_view> open_extent(std::string_view bytes, ExtentHead& head) {
  if (bytes.size() < extent_size(0)) return std::nullopt;
  std::memcpy(&head, bytes.data(), sizeof head);
  if (head.magic != ExtentHead().magic || head.size > bytes.size() - extent_size(0))
    return std::nullopt;
  uint64_t checksum = 0;
  std::memcpy(&checksum, bytes.data() + sizeof head + head.size, sizeof checksum);
  if (checksum != XXH3_64bits(bytes.data(), sizeof head + head.size)) return std::nullopt;
  if (head.version > pack_format_version)
    throw Error("the pack's format version, " + std::to_string(head.version) +
                ", needs a newer JITStager");
  return bytes.substr(sizeof head, head.size);
}

std::vector<Span> find_spans(const posix::File& pack, uint64_t first, uint64_t end) {
  std::vector<Span> spans;
  end = std::min(end, pack.size());
  Search search(pack, end);
  for (uint64_t at = search.next_magic(first); at < end; at = search.next_magic(at)) {
    const std::optional<Span> span = search.span_at(at);
    if (span) spans.push_back(*span);
    at += span ? std::max<uint64_t>(span->size, 1) : 1;
  }
  return spans;
}

}  // namespace jitstager::wire
