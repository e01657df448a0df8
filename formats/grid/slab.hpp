// Hyperslabs, and what two of them have in common. A stride is never expanded into its cells.
#pragma once

#include <cstdint>
#include <optional>
#include <vector>

namespace jitstager::grid {

/// `count` indices, from `offset` on and `stride` apart.
struct Axis {
  int64_t offset = 0;
  int64_t count = 1;
  int64_t stride = 1;

  int64_t last() const { return offset + (count - 1) * stride; }
  auto operator<=>(const Axis&) const = default;
};

/// The functions below take no empty slab, and give an axis of one index the stride 1.
using Slab = std::vector<Axis>;

int64_t volume(const Slab& slab);

std::optional<Axis> intersect(const Axis& a, const Axis& b);
std::optional<Slab> intersect(const Slab& a, const Slab& b);

/// Disjoint slabs that together hold the cells of `a` that are not in `b`.
std::vector<Slab> subtract(const Slab& a, const Slab& b);

/// A part of `region`, in the indices of the array that holds only the region.
Slab relative_to(const Slab& region, const Slab& part);

/// The cells from `first` up to `end` of an array in C order, as a few slabs in that order.
std::vector<Slab> slabs_between(const std::vector<int64_t>& shape, int64_t first, int64_t end);

}  // namespace jitstager::grid
