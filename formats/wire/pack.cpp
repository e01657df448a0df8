#include "formats/wire/pack.hpp"

#include <xxhash.h>

#include <cstring>

#include "formats/posix/error.hpp"

namespace jitstager::wire {
namespace {

std::optional<Span> span_at(std::string_view bytes, uint64_t offset) {
  ExtentHead head;
  const auto payload = open_extent(bytes.substr(offset), head);
  if (!payload || head.kind != ExtentHead::header || head.number > bytes.size() - offset)
    return std::nullopt;
  const Span span{std::string(payload->substr(0, payload->find('\0'))), head.step, offset,
                  head.number};
  for (uint64_t done = extent_size(head.size); done < span.size; done += extent_size(head.size)) {
    if (!open_extent(bytes.substr(offset + done, span.size - done), head) ||
        head.kind != ExtentHead::rows || head.step != span.step) {
      return std::nullopt;
    }
  }
  return span;
}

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
  if (first >= end) return spans;
  const posix::Mapping mapping(pack, 0, end, false);
  const std::string_view bytes = mapping.bytes();
  const ExtentHead blank;
  const std::string_view magic(blank.magic.data(), blank.magic.size());
  for (size_t at = bytes.find(magic, first); at != std::string_view::npos;
       at = bytes.find(magic, at)) {
    const std::optional<Span> span = span_at(bytes, at);
    if (span) spans.push_back(*span);
    at += span ? std::max<uint64_t>(span->size, 1) : 1;
  }
  return spans;
}

}  // namespace jitstager::wire
