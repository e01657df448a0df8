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

  void append(ArrayWrites later);
};

std::vector<Slab> slabs_of(const std::vector<Cells>& cells);

}  // namespace jitstager::grid
