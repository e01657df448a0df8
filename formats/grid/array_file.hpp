// Reads the arrays of a step file without HDF5, which the tap does not link. A step file that has
// arrays ends with a trailer, past what HDF5 reads, that says where they lie.
#pragma once

#include "formats/grid/cells.hpp"
#include "formats/grid/chunks.hpp"
#include "formats/posix/file.hpp"

namespace jitstager::grid {

/// Where each array of a step lies in its file.
struct ArrayPlaces {
  std::vector<uint64_t> offsets;  ///< Empty if the arrays are compressed.
  Compression compression = Compression::none;
  /// If they are, the offset and size of each chunk of Tiling::of_chunks().
  std::vector<std::vector<std::pair<uint64_t, uint64_t>>> chunks;
};

std::string make_trailer(const std::vector<Array>& arrays, const ArrayPlaces& places);

class ArrayFile {
 public:
  /// Throws Error if the trailer is damaged. A file without one has no arrays.
  explicit ArrayFile(const Path& path);

  const std::vector<Array>& arrays() const { return arrays_; }
  /// Reads the slab of `into`, which must lie within `array`, an element of arrays().
  void read(const Array& array, const Cells& into) const;

 private:
  void read_chunks(const Array& array, const Cells& into) const;

  posix::File file_;
  std::vector<Array> arrays_;
  ArrayPlaces places_;
};

}  // namespace jitstager::grid
