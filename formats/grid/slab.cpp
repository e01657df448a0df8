#include "formats/grid/slab.hpp"

#include <algorithm>
#include <numeric>
#include <utility>

namespace jitstager::grid {
namespace {

Axis axis_of(int64_t offset, int64_t count, int64_t stride) {
  return {offset, count, count > 1 ? stride : 1};
}

/// The x with a x = 1 modulo m, by Euclid's algorithm. It may be negative.
int64_t inverse(int64_t a, int64_t m) {
  int64_t x = 1;
  for (int64_t next = 0; m != 0;) {
    x = std::exchange(next, x - a / m * next);
    a = std::exchange(m, a % m);
  }
  return x;
}

/// The indices of `a` that are not in `common`, which must be a subset of `a`.
std::vector<Axis> without(const Axis& a, const Axis& common) {
  std::vector<Axis> rest;
  const auto add = [&rest](int64_t offset, int64_t count, int64_t stride) {
    if (count > 0) rest.push_back(axis_of(offset, count, stride));
  };
  add(a.offset, (common.offset - a.offset) / a.stride, a.stride);
  // The indices between those of `common` can be described as one strided axis for each position in
  // a gap, or as one short axis for each gap. Take whichever gives fewer.
  const int64_t skipped = common.count > 1 ? common.stride / a.stride - 1 : 0;
  const int64_t gaps = common.count - 1;
  for (int64_t i = 0; i < std::min(skipped, gaps); ++i) {
    if (skipped <= gaps) {
      add(common.offset + (i + 1) * a.stride, gaps, common.stride);
    } else {
      add(common.offset + i * common.stride + a.stride, skipped, a.stride);
    }
  }
  add(common.last() + a.stride, (a.last() - common.last()) / a.stride, a.stride);
  return rest;
}

}  // namespace

int64_t volume(const Slab& slab) {
  int64_t cells = 1;
  for (const Axis& axis : slab) cells *= axis.count;
  return cells;
}

std::optional<Axis> intersect(const Axis& a, const Axis& b) {
  const int64_t lo = std::max(a.offset, b.offset);
  const int64_t hi = std::min(a.last(), b.last());
  if (lo > hi) return std::nullopt;
  if (a.stride == 1 && b.stride == 1) return Axis{lo, hi - lo + 1};
  // The Chinese remainder theorem gives one index that both would hold if they had no ends.
  const int64_t divisor = std::gcd(a.stride, b.stride);
  if ((b.offset - a.offset) % divisor != 0) return std::nullopt;
  const int64_t period = b.stride / divisor;
  const __int128 stride = __int128{a.stride} * period;
  const __int128 steps =
      __int128{(b.offset - a.offset) / divisor} * inverse(a.stride / divisor, period) % period;
  const __int128 first = lo + ((a.offset + steps * a.stride - lo) % stride + stride) % stride;
  if (first > hi) return std::nullopt;
  return axis_of(static_cast<int64_t>(first), static_cast<int64_t>((hi - first) / stride) + 1,
                 static_cast<int64_t>(stride));
}

std::optional<Slab> intersect(const Slab& a, const Slab& b) {
  Slab common;
  for (size_t d = 0; d < a.size(); ++d) {
    const std::optional<Axis> axis = intersect(a[d], b[d]);
    if (!axis) return std::nullopt;
    common.reserve(a.size());
    common.push_back(*axis);
  }
  return common;
}

std::vector<Slab> subtract(const Slab& a, const Slab& b) {
  const std::optional<Slab> common = intersect(a, b);
  if (!common) return {a};
  std::vector<Slab> rest;
  Slab narrowed = a;
  for (size_t d = 0; d < a.size(); ++d) {
    for (const Axis& axis : without(a[d], (*common)[d])) rest.emplace_back(narrowed)[d] = axis;
    narrowed[d] = (*common)[d];
  }
  return rest;
}

Slab relative_to(const Slab& region, const Slab& part) {
  Slab inside(part.size());
  for (size_t d = 0; d < part.size(); ++d) {
    inside[d] = axis_of((part[d].offset - region[d].offset) / region[d].stride, part[d].count,
                        part[d].stride / region[d].stride);
  }
  return inside;
}

std::vector<Slab> slabs_between(const std::vector<int64_t>& shape, int64_t first, int64_t end) {
  std::vector<Slab> slabs;
  while (first < end) {
    // Whole inner axes while they fit, then a run along one axis, and single indices outside it.
    Slab& slab = slabs.emplace_back(shape.size());
    int64_t inner = 1;
    bool is_whole = true;
    for (size_t d = shape.size(); d-- > 0; inner *= shape[d]) {
      slab[d].offset = first / inner % shape[d];
      if (!is_whole) continue;
      slab[d].count = std::clamp<int64_t>((end - first) / inner, 1, shape[d] - slab[d].offset);
      is_whole = slab[d].count == shape[d];
    }
    first += volume(slab);
  }
  return slabs;
}

}  // namespace jitstager::grid
