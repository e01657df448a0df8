// How an array is cut into pieces that are consecutive in C order, and how a piece is compressed.
// Nothing here calls HDF5, so all stagers can compress, and a tap can read what they stored.
#pragma once

#include "formats/grid/array.hpp"

namespace jitstager::grid {

enum class Compression : uint8_t { none, deflate, zstd };

JITSTAGER_JSON_ENUM(Compression, {{Compression::none, "none"},
                                  {Compression::deflate, "deflate"},
                                  {Compression::zstd, "zstd"}})

constexpr int deflate_level = 4;
constexpr int zstd_level = 3;

/// What HDF5's shuffle filter, and then that of the compression, make of values of `width` bytes.
std::string compress_chunk(std::string_view values, size_t width, Compression compression);
/// The inverse, for a chunk of `size` bytes. Throws Error if the bytes are damaged.
std::string decompress_chunk(std::string_view packed, size_t size, size_t width,
                             Compression compression);

/// Cuts an array's cells into periods, and each period into tiles. A period's last tile may be
/// short.
struct Tiling {
  /// Tiles of this many cells, from the array's first on.
  static Tiling of_length(const Array& array, int64_t length);
  /// Tiles of at most this many cells that are also hyperslabs, as HDF5's chunks must be.
  static Tiling of_slabs(const Array& array, int64_t most);
  /// The chunks in which a compressed array is stored. They fit the cache that HDF5 has by default.
  static Tiling of_chunks(const Array& array) {
    return of_slabs(array, (int64_t{1} << 20) / static_cast<int64_t>(width(array.type)));
  }

  int64_t count() const { return index_of(cells - 1) + 1; }
  int64_t index_of(int64_t cell) const {
    return cell / period * tiles_in_period() + cell % period / length;
  }
  int64_t first_of(int64_t tile) const {
    return tile / tiles_in_period() * period + tile % tiles_in_period() * length;
  }
  int64_t end_of(int64_t tile) const { return first_of(tile + 1); }
  int64_t tiles_in_period() const { return (period + length - 1) / length; }

  int64_t cells = 0;
  int64_t period = 0;
  int64_t length = 0;
};

/// The cells of a tile of Tiling::of_slabs().
inline Slab slab_of_tile(const Array& array, const Tiling& tiling, int64_t tile) {
  return slabs_between(array.shape, tiling.first_of(tile), tiling.end_of(tile)).front();
}

}  // namespace jitstager::grid
