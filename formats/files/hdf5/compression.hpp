// Compresses a column's chunks outside HDF5, so that all stagers can share the work.
#pragma once

#include <string>
#include <vector>

#include "formats/files/storage.hpp"

namespace jitstager::files {

/// The filter id that The HDF Group has registered for Zstandard.
constexpr int zstd_filter = 32015;

/// Lets this process's HDF5 read and write Zstandard without a plugin.
void register_zstd_filter();

uint64_t rows_per_chunk(uint64_t rows);

/// One chunk of a column or an array, shuffled and compressed.
struct Chunk {
  uint32_t dataset = 0;  ///< The step's arrays are numbered on after its columns.
  uint64_t index = 0;
  std::string bytes;

  /// Pads `values` to `length` values of `width` bytes, as HDF5 stores a dataset's last chunk at
  /// its full size. It calls no HDF5.
  static Chunk of(uint32_t dataset, uint64_t index, std::string_view values, uint64_t length,
                  size_t width, Compression compression);
};

/// What HDF5 must know of a Chunk to make room for it.
struct ChunkRoom {
  uint32_t dataset = 0;
  uint64_t index = 0;
  uint64_t size = 0;
};

}  // namespace jitstager::files
