#include "smarttap/buffer.hpp"

#include <algorithm>
#include <utility>

namespace jitstager::tap {
namespace {

constexpr uint64_t page_size = 4096;

/// Columns are written side by side, so those a whole number of pages apart would compete for one
/// cache set. Each starts this much further into its page than the last.
constexpr uint64_t column_shift = uint64_t{5} * 64;

uint64_t room_for(const wire::Column& column, uint64_t capacity) {
  const uint64_t bytes = capacity * width(column.type);
  return posix::round_up(bytes, bytes < page_size ? 64 : page_size) + column_shift;
}

}  // namespace

Buffer::Buffer(std::shared_ptr<transport::MemoryFile> file, const wire::Schema& schema,
               uint64_t capacity)
    : capacity_(capacity), touched_rows_(schema.size()) {
  uint64_t size = 0;
  for (const wire::Column& column : schema) size += room_for(column, capacity);
  memory_ = std::make_shared<BufferMemory>(std::move(file), size);
  lay_out(schema);
}

Buffer::Buffer(std::shared_ptr<BufferMemory> touched, const wire::Schema& schema)
    : memory_(std::move(touched)),
      capacity_(capacity_of(*memory_, schema)),
      touched_rows_(schema.size(), capacity_) {
  lay_out(schema);
}

uint64_t Buffer::capacity_of(const BufferMemory& memory, const wire::Schema& schema) {
  const uint64_t padding = schema.size() * (page_size + column_shift);
  if (schema.empty() || memory.mapping.size() < padding) return 0;
  return (memory.mapping.size() - padding) / record_width(schema);
}

void Buffer::lay_out(const wire::Schema& schema) {
  char* next = mapping().data();
  for (const wire::Column& column : schema) {
    widths_.push_back(width(column.type));
    columns_.push_back(std::exchange(next, next + room_for(column, capacity_)));
  }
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
                            posix::round_up(mapping().size(), page_size));
}

void Buffer::warm(const std::vector<uint64_t>& rows) {
  for (size_t c = 0; c < columns_.size(); ++c) {
    const uint64_t count = std::min(rows[c], capacity_);
    for (uint64_t at = 0; at < count * widths_[c]; at += page_size) columns_[c][at] = 0;
    note_written(c, count);
  }
}

}  // namespace jitstager::tap
