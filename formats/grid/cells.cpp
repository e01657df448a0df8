#include "formats/grid/cells.hpp"

#include <cstring>

namespace jitstager::grid {
namespace {

struct Loop {
  int64_t count;
  int64_t from;
  int64_t to;
};

template <size_t Width>
void copy_loops(const Loop* loop, const Loop* innermost, const char* from, char* to) {
  const auto [count, from_step, to_step] = *loop;
  if (loop != innermost) {
    for (int64_t i = 0; i < count; ++i)
      copy_loops<Width>(loop + 1, innermost, from + i * from_step, to + i * to_step);
  } else if (from_step == Width && to_step == Width) {
    std::memcpy(to, from, count * Width);
  } else if (from_step == 0 && to_step == Width) {
    std::array<char, Width> value;  // A copy, so that the loop can be vectorised.
    std::memcpy(value.data(), from, Width);
    for (int64_t i = 0; i < count; ++i) std::memcpy(to + i * Width, value.data(), Width);
  } else {
    for (int64_t i = 0; i < count; ++i) std::memcpy(to + i * to_step, from + i * from_step, Width);
  }
}

/// Copies every cell. The two slabs must have the same count on each axis.
void copy_all(const Cells& from, const Cells& to) {
  std::array<Loop, max_dimensions> loops{Loop{1, 0, 0}};
  size_t used = 0;
  for (size_t d = 0; d < to.slab.size(); ++d) {
    if (to.slab[d].count > 1) loops[used++] = {to.slab[d].count, from.steps[d], to.steps[d]};
  }
  // Order the loops as the target's memory is laid out, and merge those that are contiguous.
  std::sort(loops.begin(), loops.begin() + used,
            [](const Loop& a, const Loop& b) { return a.to > b.to; });
  Loop* last = loops.data();
  for (size_t l = 1; l < used; ++l) {
    const Loop inner = loops[l];
    if (last->from == inner.count * inner.from && last->to == inner.count * inner.to) {
      *last = {last->count * inner.count, inner.from, inner.to};
    } else {
      *++last = inner;
    }
  }
  const auto copy = to.width == 1   ? copy_loops<1>
                    : to.width == 2 ? copy_loops<2>
                    : to.width == 4 ? copy_loops<4>
                                    : copy_loops<8>;
  copy(loops.data(), last, from.first, to.first);
}

}  // namespace

Cells Cells::packed(Slab slab, char* first, size_t width, Order order) {
  Cells cells{std::move(slab), first, width};
  auto step = static_cast<int64_t>(width);
  for (size_t i = 0; i < cells.slab.size(); ++i) {
    const size_t d = order == Order::fortran ? i : cells.slab.size() - 1 - i;
    cells.steps[d] = std::exchange(step, step * cells.slab[d].count);
  }
  return cells;
}

Cells Cells::narrowed(Slab part) const {
  Cells cells{std::move(part), first, width, steps};
  for (size_t d = 0; d < slab.size(); ++d) {
    const Axis& axis = cells.slab[d];
    cells.first += (axis.offset - slab[d].offset) / slab[d].stride * steps[d];
    if (axis.count > 1) cells.steps[d] *= axis.stride / slab[d].stride;
  }
  return cells;
}

void copy_common(const Cells& from, const Cells& to) {
  if (from.slab == to.slab) return copy_all(from, to);
  if (const std::optional<Slab> common = intersect(from.slab, to.slab))
    copy_all(from.narrowed(*common), to.narrowed(*common));
}

void fill(const Cells& cells, uint64_t value) {
  copy_all({{}, reinterpret_cast<char*>(&value), cells.width}, cells);
}

void for_each_line(const Slab& slab, Order order, const std::function<void(const Index&)>& visit) {
  Index place{};
  for (size_t outer = 0; outer < slab.size();) {
    visit(place);
    for (outer = 1; outer < slab.size(); ++outer) {
      const size_t d = order == Order::fortran ? outer : slab.size() - 1 - outer;
      if (++place[d] < slab[d].count) break;
      place[d] = 0;
    }
  }
}

std::pair<int64_t, int64_t> span_in(const Array& array, const Slab& slab) {
  std::pair<int64_t, int64_t> span;
  for (size_t d = 0; d < slab.size(); ++d)
    span = {span.first * array.shape[d] + slab[d].offset,
            span.second * array.shape[d] + slab[d].last()};
  return span;
}

void pack_cells(const std::vector<Cells>& parts, std::string& message) {
  const uint64_t count = parts.size();
  message.append(reinterpret_cast<const char*>(&count), sizeof count);
  for (const Cells& part : parts) {
    message.append(reinterpret_cast<const char*>(part.slab.data()),
                   part.slab.size() * sizeof(Axis));
    message.resize(message.size() + part.bytes());
    copy_common(
        part, Cells::packed(part.slab, message.data() + message.size() - part.bytes(), part.width));
  }
}

void unpack_cells(const Array& array, char*& next, std::vector<Cells>& parts) {
  const auto take = [&next](void* into, size_t size) {
    std::memcpy(into, std::exchange(next, next + size), size);
  };
  uint64_t count = 0;
  for (take(&count, sizeof count); count > 0; --count) {
    Slab slab(array.shape.size());
    take(slab.data(), slab.size() * sizeof(Axis));
    next += parts.emplace_back(Cells::packed(std::move(slab), next, width(array.type))).bytes();
  }
}

void append_to(std::vector<int64_t>& numbers, const Slab& slab) {
  for (const Axis& axis : slab)
    numbers.insert(numbers.end(), {axis.offset, axis.count, axis.stride});
}

Slab slab_at(const std::vector<int64_t>& numbers, size_t first, size_t dimensions) {
  Slab slab(dimensions);
  for (Axis& axis : slab) {
    axis = {numbers.at(first), numbers.at(first + 1), numbers.at(first + 2)};
    first += 3;
  }
  return slab;
}

}  // namespace jitstager::grid
