// Writes one range of a file while other processes write other ranges. It writes in large pieces
// that end on the file system's stripe boundaries.
#pragma once

#include "formats/posix/file.hpp"
#include "formats/wire/data/json.hpp"

namespace jitstager::files {

struct WriteOptions {
  uint64_t stripe = 0;  ///< 0 for the block size that the file system reports.
  uint64_t buffer = 4 << 20;
  bool maps = false;  ///< Through mmap, in place of pwrite.
};

JITSTAGER_DECLARE_JSON(WriteOptions);

/// Throws Error on a full disk, whether it writes through pwrite or mmap.
class StripeWriter {
 public:
  /// The file must be open for reading too, and the whole range must then be written.
  StripeWriter(const posix::File& file, uint64_t offset, uint64_t size,
               const WriteOptions& options);

  void write(std::string_view bytes);

 private:
  void open_window();

  const posix::File& file_;
  const bool maps_;
  uint64_t stripe_;
  uint64_t window_size_;
  uint64_t next_;
  const uint64_t end_;
  uint64_t window_first_;
  uint64_t window_end_;
  std::string buffer_;
  posix::Mapping mapping_;
};

}  // namespace jitstager::files
