#include "formats/grid/array_writes.hpp"

#include <algorithm>

#include "formats/wire/data/table.hpp"

namespace jitstager::grid {

void ArrayWrites::append(ArrayWrites later) {
  for (auto& [name, theirs] : later.arrays) {
    OfArray& ours = arrays.try_emplace(name, OfArray{theirs.array}).first->second;
    // If ranks declare the array differently the step becomes a gap, so these cells are not needed.
    if (ours.array == theirs.array) std::ranges::move(theirs.cells, std::back_inserter(ours.cells));
  }
  std::ranges::move(later.owners, std::back_inserter(owners));
  are_final &= later.are_final;
}

Cells ArrayWrites::add(const Array& array, const Slab& slab) {
  const wire::Table room = wire::Table::allocate({{array.name, array.type}}, volume(slab));
  owners.push_back(room.owner);
  return arrays.try_emplace(array.name, OfArray{array})
      .first->second.cells.emplace_back(Cells::packed(slab, room.columns[0], width(array.type)));
}

std::vector<Cells> ArrayWrites::within(const std::string& name, const Slab& slab) const {
  std::vector<Cells> parts;
  if (!arrays.contains(name) || volume(slab) == 0) return parts;
  for (const Cells& cells : arrays.at(name).cells) {
    if (auto common = intersect(cells.slab, slab))
      parts.push_back(cells.narrowed(std::move(*common)));
  }
  return parts;
}

std::vector<Slab> slabs_of(const std::vector<Cells>& cells) {
  std::vector<Slab> slabs(cells.size());
  std::ranges::transform(cells, slabs.begin(), &Cells::slab);
  return slabs;
}

}  // namespace jitstager::grid
