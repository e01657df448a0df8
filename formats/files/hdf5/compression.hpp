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

/// Some rows of one column. It is either a whole chunk, shuffled and compressed, or the plain
/// values of part of a chunk whose other rows belong to another stager.
struct Piece {
  uint32_t column = 0;     ///< The step's arrays are numbered on after its columns.
  uint64_t first_row = 0;  ///< For an array, the index of the chunk.
  bool is_chunk = false;
  std::string bytes;
};

/// The pieces for `table`, which starts at `first_row` of a step of `total_rows`. It calls no HDF5.
std::vector<Piece> compress_rows(const wire::Table& table, uint64_t first_row, uint64_t total_rows,
                                 Compression compression);

}  // namespace jitstager::files
