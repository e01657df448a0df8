#include "formats/files/hdf5/compression.hpp"

#include <hdf5.h>
#include <zstd.h>

#include <algorithm>

#include "formats/posix/error.hpp"

namespace jitstager::files {
namespace {

size_t run_zstd(unsigned flags, size_t /*count*/, const unsigned* /*values*/, size_t size,
                size_t* capacity, void** buffer) {
  const bool reading = (flags & H5Z_FLAG_REVERSE) != 0;
  const size_t room = reading ? ZSTD_getFrameContentSize(*buffer, size) : ZSTD_compressBound(size);
  void* result = room <= UINT32_MAX ? H5allocate_memory(room, false) : nullptr;
  if (result == nullptr) return 0;
  const size_t written = reading ? ZSTD_decompress(result, room, *buffer, size)
                                 : ZSTD_compress(result, room, *buffer, size, grid::zstd_level);
  if (ZSTD_isError(written) != 0) {
    H5free_memory(result);
    return 0;
  }
  H5free_memory(*buffer);
  *buffer = result;
  *capacity = room;
  return written;
}

}  // namespace

void register_zstd_filter() {
  static const H5Z_class2_t filter{H5Z_CLASS_T_VERS, zstd_filter, 1,       1,
                                   "zstd",           nullptr,     nullptr, run_zstd};
  H5Zregister(&filter);
}

uint64_t rows_per_chunk(uint64_t rows) { return std::clamp<uint64_t>(rows, 1, 32768); }

Chunk Chunk::of(uint32_t dataset, uint64_t index, std::string_view values, uint64_t length,
                size_t width, Compression compression) {
  std::string whole(values);
  whole.resize(length * width);
  return {dataset, index, grid::compress_chunk(whole, width, compression)};
}

}  // namespace jitstager::files
