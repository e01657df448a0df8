#include "formats/grid/array_writes.hpp"

#include <algorithm>

namespace jitstager::grid {

void ArrayWrites::append(ArrayWrites later) {
  for (auto& [name, theirs] : later.arrays) {
    OfArray& ours = arrays.try_emplace(name, OfArray{theirs.array}).first->second;
    // If ranks declare the array differently the step becomes a gap, so these cells are not needed.
    if (ours.array == theirs.array) std::ranges::move(theirs.cells, std::back_inserter(ours.cells));
  }
  std::ranges::move(later.owners, std::back_inserter(owners));
}

std::vector<Slab> slabs_of(const std::vector<Cells>& cells) {
  std::vector<Slab> slabs(cells.size());
  std::ranges::transform(cells, slabs.begin(), &Cells::slab);
  return slabs;
}

}  // namespace jitstager::grid
