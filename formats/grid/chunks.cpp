#include "formats/grid/chunks.hpp"

#include <zlib.h>
#include <zstd.h>

#include "formats/posix/error.hpp"

namespace jitstager::grid {
namespace {

/// Takes the bytes as a matrix with rows of `columns`, and returns its transpose.
std::string transposed(std::string_view bytes, size_t columns) {
  std::string result(bytes.size(), '\0');
  const size_t rows = bytes.size() / columns;
  for (size_t column = 0; column < columns; ++column) {
    for (size_t row = 0; row < rows; ++row)
      result[column * rows + row] = bytes[row * columns + column];
  }
  return result;
}

}  // namespace

std::string compress_chunk(std::string_view values, size_t width, Compression compression) {
  const std::string plain = transposed(values, width);
  std::string packed(std::max(ZSTD_compressBound(plain.size()), compressBound(plain.size())), '\0');
  uLongf size = packed.size();
  bool failed = false;
  if (compression == Compression::zstd) {
    size = ZSTD_compress(packed.data(), size, plain.data(), plain.size(), zstd_level);
    failed = ZSTD_isError(size) != 0;
  } else {
    failed = compress2(reinterpret_cast<Bytef*>(packed.data()), &size,
                       reinterpret_cast<const Bytef*>(plain.data()), plain.size(),
                       deflate_level) != Z_OK;
  }
  if (failed) throw Error("cannot compress a chunk: out of memory");
  return packed.substr(0, size);
}

std::string decompress_chunk(std::string_view packed, size_t size, size_t width,
                             Compression compression) {
  std::string plain(size, '\0');
  uLongf written = size;
  if (compression == Compression::zstd) {
    written = ZSTD_decompress(plain.data(), size, packed.data(), packed.size());
  } else if (uncompress(reinterpret_cast<Bytef*>(plain.data()), &written,
                        reinterpret_cast<const Bytef*>(packed.data()), packed.size()) != Z_OK) {
    written = 0;
  }
  if (written != size) throw Error("a compressed chunk of the array is damaged");
  return transposed(plain, size / width);
}

Tiling Tiling::of_length(const Array& array, int64_t length) {
  return {array.cells(), array.cells(), length};
}

Tiling Tiling::of_slabs(const Array& array, int64_t most) {
  int64_t inner = 1;
  for (size_t d = array.shape.size(); d-- > 0; inner *= array.shape[d]) {
    if (inner * array.shape[d] > most)
      return {array.cells(), inner * array.shape[d], most / inner * inner};
  }
  return {inner, inner, inner};
}

}  // namespace jitstager::grid
