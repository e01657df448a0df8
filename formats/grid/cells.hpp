// Views of a slab's values in memory, and copying between them.
#pragma once

#include <array>
#include <functional>

#include "formats/grid/array.hpp"

namespace jitstager::grid {

/// Which index varies fastest in memory: the last, or the first.
enum class Order : uint8_t { c, fortran };

/// A view of a slab's values. It does not own the memory.
struct Cells {
  Slab slab;
  char* first = nullptr;
  size_t width = 0;
  std::array<int64_t, max_dimensions> steps{};  ///< The bytes to the slab's next cell on each axis.

  static Cells packed(Slab slab, char* first, size_t width, Order order = Order::c);
  /// The same memory, for a part of the slab.
  Cells narrowed(Slab part) const;
  uint64_t bytes() const { return volume(slab) * width; }
};

/// Copies the cells that both hold.
void copy_common(const Cells& from, const Cells& to);
void fill(const Cells& cells, uint64_t value);

using Index = std::array<int64_t, max_dimensions>;

/// Calls `visit` for each line of a slab along the axis that is fastest in `order`, in that order.
/// It gets the place of the line's first cell, counted within the slab.
void for_each_line(const Slab& slab, Order order, const std::function<void(const Index&)>& visit);

/// The bytes from the first cell to the one at that place.
inline int64_t distance_to(const Cells& cells, const Index& place) {
  int64_t bytes = 0;
  for (size_t d = 0; d < cells.slab.size(); ++d) bytes += place[d] * cells.steps[d];
  return bytes;
}

/// The places in C order of a slab's first and last cell.
std::pair<int64_t, int64_t> span_in(const Array& array, const Slab& slab);

/// Appends the parts to a message: their count, and then each one's slab and cells.
void pack_cells(const std::vector<Cells>& parts, std::string& message);
/// Appends views of the parts that start at `next` in such a message, and moves `next` past them.
void unpack_cells(const Array& array, char*& next, std::vector<Cells>& parts);

/// Slabs as a flat list of numbers, for messages.
void append_to(std::vector<int64_t>& numbers, const Slab& slab);
Slab slab_at(const std::vector<int64_t>& numbers, size_t first, size_t dimensions);

}  // namespace jitstager::grid
