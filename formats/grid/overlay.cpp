// Divide and conquer. The writes are divided along an axis, either at a cut or by their indices
// modulo a stride (called combing here), until few are left in each group. Later writes in a group
// are then subtracted from earlier ones.
#include "formats/grid/overlay.hpp"

#include <algorithm>
#include <map>
#include <numeric>
#include <utility>

namespace jitstager::grid {
namespace {

using Parts = std::vector<Visible>;

constexpr size_t few = 8;

/// The smallest axis that holds all the parts' indices on axis `d`.
Axis hull(const Parts& parts, size_t d) {
  int64_t lo = INT64_MAX;
  int64_t hi = 0;
  int64_t stride = 0;
  for (const Visible& part : parts) {
    const Axis& axis = part.slab[d];
    lo = std::min(lo, axis.offset);
    hi = std::max(hi, axis.last());
    if (stride == 1) continue;
    stride = std::gcd(stride, axis.offset - parts[0].slab[d].offset);
    if (axis.count > 1) stride = std::gcd(stride, axis.stride);
  }
  stride = std::max<int64_t>(stride, 1);
  return {lo, (hi - lo) / stride + 1, stride};
}

/// A way to divide parts along one axis. Its cost is the number of comparisons needed if all pairs
/// within each group were then compared.
struct Division {
  size_t axis = 0;
  int64_t cut = 0;     ///< For a cut, the first index of the upper half.
  int64_t period = 0;  ///< If not 0, indices are grouped modulo this, and there is no cut.
  double cost = 0;
};

int64_t median(std::vector<int64_t>& values) {
  const auto middle = values.begin() + static_cast<ptrdiff_t>(values.size() / 2);
  std::ranges::nth_element(values, middle);
  return *middle;
}

/// Calls `visit` with each class modulo `period` that the axis meets, and its indices there.
template <class Visit>
void comb(const Axis& axis, int64_t period, const Visit& visit) {
  const int64_t classes = period / std::gcd(period, axis.stride);
  for (int64_t i = 0; i < std::min(classes, axis.count); ++i) {
    const int64_t offset = axis.offset + i * axis.stride;
    const int64_t count = (axis.count - 1 - i) / classes + 1;
    visit(offset % period, Axis{offset, count, count > 1 ? classes * axis.stride : 1});
  }
}

std::optional<Division> by_cut(const Parts& parts, size_t d, const Axis& span) {
  std::vector<int64_t> ends;
  for (const Visible& part : parts) {
    if (part.slab[d].offset > span.offset) ends.push_back(part.slab[d].offset);
    if (part.slab[d].last() < span.last()) ends.push_back(part.slab[d].last() + 1);
  }
  if (ends.empty()) return std::nullopt;
  const int64_t cut = median(ends);
  double below = 0;
  double above = 0;
  for (const Visible& part : parts) {
    below += part.slab[d].offset < cut ? 1 : 0;
    above += part.slab[d].last() >= cut ? 1 : 0;
  }
  return Division{d, cut, 0, below * below + above * above};
}

std::optional<Division> by_comb(const Parts& parts, size_t d, const Axis& span) {
  std::vector<int64_t> strides;
  for (const Visible& part : parts) {
    if (part.slab[d].stride > span.stride) strides.push_back(part.slab[d].stride);
  }
  if (strides.empty()) return std::nullopt;
  const int64_t period = median(strides);
  double entries = 0;
  for (const Visible& part : parts) {
    const Axis& axis = part.slab[d];
    entries += static_cast<double>(std::min(period / std::gcd(period, axis.stride), axis.count));
  }
  if (entries > 4 * static_cast<double>(parts.size())) return std::nullopt;
  std::map<int64_t, double> sizes;
  for (const Visible& part : parts)
    comb(part.slab[d], period, [&sizes](int64_t residue, const Axis&) { ++sizes[residue]; });
  Division division{d, 0, period};
  for (const auto& [residue, size] : sizes) division.cost += size * size;
  return division;
}

std::map<int64_t, Parts> divide(Parts parts, const Division& division, const Axis& span) {
  std::map<int64_t, Parts> groups;
  const size_t d = division.axis;
  for (Visible& part : parts) {
    const Axis axis = part.slab[d];
    const auto add = [&](int64_t group, const Axis& own) {
      if (own.count == axis.count) return groups[group].push_back(std::move(part));
      groups[group].emplace_back(part).slab[d] = own;
    };
    if (division.period != 0) {
      comb(axis, division.period, add);
      continue;
    }
    if (const auto below = intersect(axis, {0, division.cut})) add(0, *below);
    if (const auto above = intersect(axis, {division.cut, span.last() + 1 - division.cut}))
      add(1, *above);
  }
  return groups;
}

void subtract_later_ones(const Parts& parts, Parts& visible) {
  for (size_t p = 0; p < parts.size(); ++p) {
    std::vector<Slab> left{parts[p].slab};
    for (size_t later = parts.size(); later-- > p + 1 && !left.empty();) {
      if (!intersect(parts[p].slab, parts[later].slab)) continue;
      for (const Slab& slab : std::exchange(left, {}))
        std::ranges::move(subtract(slab, parts[later].slab), std::back_inserter(left));
    }
    for (Slab& slab : left) visible.push_back({std::move(slab), parts[p].write});
  }
}

/// `parts` are in order of write.
void resolve(Parts parts, Parts& visible) {
  if (parts.size() <= few) return subtract_later_ones(parts, visible);
  Slab span(parts[0].slab.size());
  for (size_t d = 0; d < span.size(); ++d) span[d] = hull(parts, d);
  const auto cover = std::find_if(parts.rbegin(), parts.rend(), [&span](const Visible& part) {
    return volume(part.slab) == volume(span);
  });
  if (cover != parts.rend() && std::next(cover) != parts.rend()) {
    parts.erase(parts.begin(), std::next(cover).base());
    return resolve(std::move(parts), visible);
  }
  std::optional<Division> best;
  for (size_t d = 0; d < span.size(); ++d) {
    for (const auto& division : {by_cut(parts, d, span[d]), by_comb(parts, d, span[d])}) {
      if (division && (!best || division->cost < best->cost)) best = division;
    }
  }
  if (!best) return subtract_later_ones(parts, visible);
  for (auto& [key, group] : divide(std::move(parts), *best, span[best->axis]))
    resolve(std::move(group), visible);
}

/// Joins the parts of one write that continue each other along an axis.
void rejoin(std::vector<Slab>& slabs, const Slab& write) {
  for (size_t d = write.size(); d-- > 0;) {
    for (Slab& slab : slabs) std::swap(slab[d], slab.back());
    std::ranges::sort(slabs);
    const int64_t stride = write[d].stride;
    const auto is_run = [stride](const Axis& axis) {
      return axis.count == 1 || axis.stride == stride;
    };
    for (Slab& slab : std::exchange(slabs, {})) {
      Axis* before = slabs.empty() ? nullptr : &slabs.back().back();
      if (before != nullptr && is_run(*before) && is_run(slab.back()) &&
          before->last() + stride == slab.back().offset &&
          std::equal(slab.begin(), slab.end() - 1, slabs.back().begin())) {
        *before = {before->offset, before->count + slab.back().count, stride};
      } else {
        slabs.push_back(std::move(slab));
      }
    }
    for (Slab& slab : slabs) std::swap(slab[d], slab.back());
  }
}

}  // namespace

std::vector<Visible> overlay(std::span<const Slab> writes) {
  Parts parts(writes.size());
  for (size_t w = 0; w < writes.size(); ++w) parts[w] = {writes[w], w};
  Parts fragments;
  resolve(std::move(parts), fragments);
  std::ranges::sort(fragments, {}, &Visible::write);

  Parts visible;
  for (auto next = fragments.begin(); next != fragments.end();) {
    const size_t write = next->write;
    std::vector<Slab> slabs;
    int64_t cells = 0;
    for (; next != fragments.end() && next->write == write; ++next)
      cells += volume(slabs.emplace_back(std::move(next->slab)));
    if (cells == volume(writes[write])) {
      visible.push_back({writes[write], write});
      continue;
    }
    rejoin(slabs, writes[write]);
    for (Slab& slab : slabs) visible.push_back({std::move(slab), write});
  }
  return visible;
}

SplitRead steal(const Slab& read, std::span<const Slab> writes) {
  // The read lies under all the writes, so what is left of it is what none of them holds.
  std::vector<Slab> clipped{read};
  std::vector<size_t> origins{0};
  for (size_t w = 0; w < writes.size(); ++w) {
    std::optional<Slab> common = intersect(read, writes[w]);
    if (!common) continue;
    clipped.push_back(std::move(*common));
    origins.push_back(w);
  }
  SplitRead split_read;
  for (Visible& part : overlay(clipped)) {
    if (part.write == 0) {
      split_read.rest.push_back(std::move(part.slab));
    } else {
      split_read.stolen.push_back({std::move(part.slab), origins[part.write]});
    }
  }
  return split_read;
}

}  // namespace jitstager::grid
