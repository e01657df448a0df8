#include "smarttap/buffer.hpp"

#include <algorithm>

namespace jitstager::tap {
namespace {

constexpr uint64_t page_size = 4096;

}  // namespace

Buffer::Buffer(std::shared_ptr<transport::MemoryFile> file, const wire::Schema& schema,
               uint64_t capacity)
    : file_(std::move(file)), capacity_(capacity), touched_rows_(schema.size()) {
  std::vector<uint64_t> offsets;
  uint64_t size = 0;
  for (const wire::Column& column : schema) {
    widths_.push_back(width(column.type));
    offsets.push_back(size);
    // Columns are written side by side, so those a whole number of pages apart would compete for
    // one cache set. Each starts five cache lines further into its page than the last.
    const uint64_t bytes = capacity * widths_.back();
    size += posix::round_up(bytes, bytes < page_size ? 64 : page_size) + 5 * 64;
  }
  if (file_) file_offset_ = file_->extend(size);
  mapping_ = file_ ? posix::Mapping(file_->file(), file_offset_, size, true) : posix::Mapping(size);
  for (const uint64_t offset : offsets) columns_.push_back(mapping_.data() + offset);
}

Buffer::~Buffer() {
  if (file_ && !abandoned_) file_->discard(file_offset_, mapping_.size());
}

bool Buffer::fits(const wire::Schema& schema, uint64_t rows) const {
  return rows <= capacity_ &&
         std::ranges::equal(schema, widths_, {},
                            [](const wire::Column& column) { return width(column.type); });
}

uint64_t Buffer::resident_bytes(uint64_t rows) const {
  uint64_t written = 0;
  for (size_t c = 0; c < widths_.size(); ++c)
    written += std::max(rows, touched_rows_[c]) * widths_[c];
  return std::min<uint64_t>(written + widths_.size() * 2 * page_size,
                            posix::round_up(mapping_.size(), page_size));
}

void Buffer::warm(const std::vector<uint64_t>& rows) {
  for (size_t c = 0; c < columns_.size(); ++c) {
    const uint64_t count = std::min(rows[c], capacity_);
    for (uint64_t at = 0; at < count * widths_[c]; at += page_size) columns_[c][at] = 0;
    note_written(c, count);
  }
}

}  // namespace jitstager::tap
