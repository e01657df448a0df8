#include "smarttap/buffer_pool.hpp"

#include <algorithm>
#include <chrono>

namespace jitstager::tap {

BufferPool::BufferPool(uint64_t budget)
    : budget_(budget), file_(transport::MemoryFile::try_to_make()) {}

void BufferPool::set_budget(uint64_t budget) {
  const std::scoped_lock lock(mutex_);
  budget_ = budget;
}

std::shared_ptr<transport::MemoryFile> BufferPool::memory_file() const {
  const std::scoped_lock lock(mutex_);
  return file_;
}

void BufferPool::reserve(uint64_t bytes) {
  // This leaves room to grow, and for the padding between columns.
  const uint64_t size = bytes + bytes / 8 + (1 << 18);
  const std::scoped_lock lock(mutex_);
  if (has_made_buffer_ || bytes == 0 || std::max(bytes, size) > budget_) return;
  if (reserved_ && reserved_->mapping.size() >= size) return;
  reserved_ = std::make_shared<BufferMemory>(file_, size);
  reserved_touched_ = 0;
}

bool BufferPool::touch_reserved() {
  constexpr uint64_t bytes_at_once = 8 << 20;
  std::unique_lock lock(mutex_);
  const std::shared_ptr<BufferMemory> memory = reserved_;
  if (!memory || reserved_touched_ >= memory->mapping.size()) return false;
  const uint64_t first = std::exchange(reserved_touched_, reserved_touched_ + bytes_at_once);
  lock.unlock();
  // This changes no byte, so the simulation may take the memory and write it meanwhile.
  posix::map_for_writing(memory->mapping.data() + first,
                         std::min(bytes_at_once, memory->mapping.size() - first));
  return true;
}

std::unique_ptr<Buffer> BufferPool::make_buffer(const wire::Schema& schema, uint64_t rows) {
  has_made_buffer_ = true;
  if (auto memory = std::exchange(reserved_, nullptr);
      memory && Buffer::capacity_of(*memory, schema) >= rows)
    return std::make_unique<Buffer>(std::move(memory), schema);
  // Ranks gain and lose records, so leave room to grow.
  return std::make_unique<Buffer>(file_, schema, rows + rows / 4 + 64);
}

uint64_t BufferPool::free_bytes() const {
  uint64_t bytes = 0;
  for (const auto& buffer : free_) bytes += buffer->resident_bytes();
  for (const auto& buffer : unwanted_) bytes += buffer->resident_bytes();
  return bytes;
}

std::unique_ptr<Buffer> BufferPool::take(const wire::Schema& schema, uint64_t rows,
                                         bool keeps_budget) {
  const std::scoped_lock lock(mutex_);
  // The buffer that was released last is the likeliest to be in the CPU's cache.
  const auto found = std::find_if(free_.rbegin(), free_.rend(),
                                  [&](const auto& buffer) { return buffer->fits(schema, rows); });
  const bool reusing = found != free_.rend();
  const uint64_t worst_case =
      reusing ? (*found)->resident_bytes(rows) : rows * record_width(schema);
  full_ = keeps_budget && in_flight_ > 0 &&
          (in_flight_bytes_ + worst_case > budget_ || in_flight_ >= max_in_flight);
  if (full_) return nullptr;

  std::unique_ptr<Buffer> buffer;
  if (reusing) {
    buffer = std::move(*found);
    free_.erase(std::next(found).base());
  } else {
    buffer = make_buffer(schema, rows);
  }
  // The simulation's thread has moved on to another shape of block. A held block's output is a
  // second shape beside that one.
  if (!reusing && keeps_budget) {
    std::ranges::move(free_, std::back_inserter(unwanted_));
    free_.clear();
    spare_.reset();
    if (in_flight_ > 0) spare_ = SpareRequest{schema, buffer->capacity()};
  }
  while (in_flight_bytes_ + worst_case + free_bytes() > budget_ && free_bytes() > 0) {
    (unwanted_.empty() ? free_ : unwanted_).pop_back();
  }
  filling_ = true;
  return buffer;
}

void BufferPool::wait_for_room(double seconds) {
  std::unique_lock lock(mutex_);
  landed_.wait_for(lock, std::chrono::duration<double>(seconds), [this] { return !full_; });
}

void BufferPool::note_in_flight(const Buffer& buffer) {
  const std::scoped_lock lock(mutex_);
  ++in_flight_;
  in_flight_bytes_ += buffer.resident_bytes();
  filling_ = false;
  if (spare_ && buffer.fits(spare_->schema, spare_->capacity)) spare_->rows = buffer.touched_rows();
}

void BufferPool::release_landed(std::unique_ptr<Buffer> buffer) {
  const std::scoped_lock lock(mutex_);
  --in_flight_;
  in_flight_bytes_ -= buffer->resident_bytes();
  release(std::move(buffer));
  full_ = false;
  landed_.notify_all();
}

void BufferPool::release_unsent(std::unique_ptr<Buffer> buffer) {
  const std::scoped_lock lock(mutex_);
  release(std::move(buffer));
}

void BufferPool::release(std::unique_ptr<Buffer> buffer) {
  const bool was_shared = buffer->file() != file_.get();
  if (was_shared) buffer->abandon();
  (was_shared ? unwanted_ : free_).push_back(std::move(buffer));
}

void BufferPool::stop_sharing() {
  const std::scoped_lock lock(mutex_);
  file_ = transport::MemoryFile::try_to_make();
  reserved_.reset();
  std::ranges::move(std::exchange(free_, {}), std::back_inserter(unwanted_));
}

bool BufferPool::maintain() {
  if (touch_reserved()) return true;
  std::unique_lock lock(mutex_);
  auto unwanted = std::exchange(unwanted_, {});
  std::optional<SpareRequest> spare_request;
  if (spare_ && !spare_->rows.empty() && free_.empty() && !filling_ &&
      in_flight_bytes_ + spare_->capacity * record_width(spare_->schema) <= budget_) {
    spare_request = std::exchange(spare_, {});
  }
  const auto file = file_;
  lock.unlock();
  unwanted.clear();
  if (!spare_request) return false;
  auto spare = std::make_unique<Buffer>(file, spare_request->schema, spare_request->capacity);
  spare->warm(spare_request->rows);
  lock.lock();
  if (!filling_) release(std::move(spare));
  return false;
}

}  // namespace jitstager::tap
