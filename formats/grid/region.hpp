// The part of an array that is to be stored, written as Python's slices are: "0:64, ::2, 10".
#pragma once

#include "formats/grid/array.hpp"

namespace jitstager::grid {

class Region {
 public:
  /// The empty text stands for all, and "none" for no cell. Throws UsageError.
  explicit Region(std::string_view text);

  /// A region does not fit an array if it has too many axes, or lies outside it.
  Misfit misfit(const Array& array) const;
  /// Returns nothing for "none". Throws UsageError if the region does not fit.
  std::optional<Slab> in(const Array& array) const;

 private:
  struct Slice {
    std::optional<int64_t> start;
    std::optional<int64_t> stop;
    int64_t step = 1;

    /// Its count is 0 if the slice holds none of `extent` cells.
    Axis in(int64_t extent) const;
  };

  bool is_none_;
  std::vector<Slice> slices_;
};

/// The array that holds only `region` of this one, in the same place in space.
Array narrowed(Array array, const Slab& region);

}  // namespace jitstager::grid
