// The memory that holds one block's columns.
//
// A kernel cannot know beforehand how much it will keep, so each column has room for every record.
// Pages that were never written cost nothing, and only the written ones count against the budget.
#pragma once

#include <memory>
#include <vector>

#include "formats/posix/file.hpp"
#include "formats/wire/data/schema.hpp"
#include "smarttap/transport/memory_file.hpp"

namespace jitstager::tap {

using transport::BufferMemory;

class Buffer {
 public:
  /// The buffer lies in `file`, or in private memory if that is null.
  Buffer(std::shared_ptr<transport::MemoryFile> file, const wire::Schema& schema,
         uint64_t capacity);
  /// The buffer fills memory whose pages have been touched already.
  Buffer(std::shared_ptr<BufferMemory> touched, const wire::Schema& schema);
  /// The rows that such a buffer would have room for.
  static uint64_t capacity_of(const BufferMemory& memory, const wire::Schema& schema);

  bool fits(const wire::Schema& schema, uint64_t rows) const;
  uint64_t capacity() const { return capacity_; }
  const std::vector<char*>& columns() const { return columns_; }
  const posix::Mapping& mapping() const { return memory_->mapping; }
  uint64_t file_offset() const { return memory_->file_offset; }
  const transport::MemoryFile* file() const { return memory_->file.get(); }

  /// Returns the memory that it holds, or would hold after `rows` rows had been written.
  uint64_t resident_bytes(uint64_t rows = 0) const;
  /// Returns how many rows of each column have ever been written.
  const std::vector<uint64_t>& touched_rows() const { return touched_rows_; }
  void note_written(size_t column, uint64_t rows) {
    touched_rows_[column] = std::max(touched_rows_[column], rows);
  }
  /// Takes the page faults for each column's first rows now. They cost up to ten times the copy.
  void warm(const std::vector<uint64_t>& rows);

  /// Leaves the contents as they are for ever, because a stager might still be reading them.
  void abandon() { memory_->is_abandoned = true; }

 private:
  void lay_out(const wire::Schema& schema);

  std::shared_ptr<BufferMemory> memory_;
  std::vector<size_t> widths_;
  uint64_t capacity_;
  std::vector<char*> columns_;
  std::vector<uint64_t> touched_rows_;
};

}  // namespace jitstager::tap
