// The writes to a step's arrays, as they lie in memory until the step is stored.
#pragma once

#include <map>
#include <memory>

#include "formats/grid/cells.hpp"

namespace jitstager::grid {

/// The array writes of consecutive ranks in one step. `owners` keeps their memory alive.
struct ArrayWrites {
  struct OfArray {
    Array array;
    /// Ordered by rank and then by time of writing. The last write to a cell wins.
    std::vector<Cells> cells;
  };

  std::map<std::string, OfArray> arrays;
  std::vector<std::shared_ptr<const void>> owners;
  /// False if the cells are yet to be coarsened or rounded, so that readers must not see them.
  bool are_final = true;

  void append(ArrayWrites later);
  /// Declares the array if need be, and adds a write in memory of its own, packed in C order, for
  /// the caller to fill. The slab must not be empty.
  Cells add(const Array& array, const Slab& slab);
  /// The parts of an array's writes that lie in the slab, in their order.
  std::vector<Cells> within(const std::string& name, const Slab& slab) const;
};

std::vector<Slab> slabs_of(const std::vector<Cells>& cells);

}  // namespace jitstager::grid
