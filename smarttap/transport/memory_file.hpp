// Memory that another process on the same host can map: a tap's for its stager, and a stager's for
// its subscribers.
//
// It is a memfd, which the other opens through /proc. It has no name in any file system, so no kill
// can leave it behind.
#pragma once

#include <atomic>
#include <memory>
#include <optional>
#include <string>

#include "formats/posix/file.hpp"

namespace jitstager::transport {

class MemoryFile {
 public:
  /// Returns null if such a file cannot be made.
  static std::shared_ptr<MemoryFile> try_to_make();
  explicit MemoryFile(posix::File file) : file_(std::move(file)) {}

  const std::string& name() const { return file_.name(); }
  std::string path() const;
  const posix::File& file() const { return file_; }

  /// Returns the offset of `size` fresh bytes, which take no room until they are touched.
  uint64_t extend(size_t size);
  /// Gives the pages back to the system.
  void discard(uint64_t offset, size_t size) const;

  /// Opens another process's file. Returns nullopt if that is on another host, or /proc denies
  /// access.
  static std::optional<posix::File> open(const std::string& path, const std::string& name);

 private:
  posix::File file_;
  std::atomic<uint64_t> end_ = 0;
};

/// A mapped range of `file`, or private memory if that is null.
struct BufferMemory {
  BufferMemory(std::shared_ptr<MemoryFile> shared_file, uint64_t size);
  /// Gives the pages back, unless they are abandoned or mapped elsewhere.
  ~BufferMemory();

  /// Whether a MappedBuffer of it exists, in any process.
  bool is_mapped_elsewhere() const;

  const std::shared_ptr<MemoryFile> file;
  const uint64_t file_offset;
  const posix::Mapping mapping;
  bool is_abandoned = false;
};

/// A view of another process's BufferMemory. It holds a lock on the buffer's first byte, which
/// tells the owner to leave the values alone, and which ends with this process at the latest.
struct MappedBuffer {
  posix::File file;
  posix::Mapping mapping;
};

}  // namespace jitstager::transport
