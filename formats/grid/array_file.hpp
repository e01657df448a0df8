// Reads the arrays of a step file without HDF5, which the tap does not link. A step file that has
// arrays ends with a trailer, past what HDF5 reads, that says where they lie.
#pragma once

#include "formats/grid/cells.hpp"
#include "formats/posix/file.hpp"

namespace jitstager::grid {

std::string make_trailer(const std::vector<Array>& arrays, const std::vector<uint64_t>& offsets);

class ArrayFile {
 public:
  /// Throws Error if the trailer is damaged. A file without one has no arrays.
  explicit ArrayFile(const Path& path);

  const std::vector<Array>& arrays() const { return arrays_; }
  /// Reads the slab of `into`, which must lie within `array`, an element of arrays().
  void read(const Array& array, const Cells& into) const;

 private:
  posix::File file_;
  std::vector<Array> arrays_;
  std::vector<uint64_t> offsets_;
};

}  // namespace jitstager::grid
