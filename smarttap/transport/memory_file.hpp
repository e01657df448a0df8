// Memory that a stager on the same host can map instead of reading it over the fabric.
//
// It is a memfd, which the stager opens through /proc. It has no name in any file system, so no
// kill can leave it behind.
#pragma once

#include <atomic>
#include <optional>
#include <string>

#include "formats/posix/file.hpp"

namespace jitstager::transport {

class MemoryFile {
 public:
  /// Throws Error if such a file cannot be made.
  MemoryFile();

  const std::string& name() const { return file_.name(); }
  std::string path() const;
  const posix::File& file() const { return file_; }

  /// Returns the offset of `size` fresh bytes, which take no room until they are touched.
  uint64_t extend(size_t size);
  /// Gives the pages back to the system.
  void discard(uint64_t offset, size_t size) const;

  /// Opens a tap's file at the stager. Returns nullopt if the tap is on another host, or /proc
  /// denies access.
  static std::optional<posix::File> open(const std::string& path, const std::string& name);

 private:
  posix::File file_;
  std::atomic<uint64_t> end_ = 0;
};

}  // namespace jitstager::transport
