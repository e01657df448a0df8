// Each stager searches a slab of the cell, with copies of the points within a cutoff of it. A pair
// is always measured from its earlier record to an image of the later, so its distance has the same
// bits wherever it is found.
#include "stager/transform/neighbours.hpp"

#include <fmt/format.h>

#include <bit>
#include <numeric>

#include "formats/posix/error.hpp"
#include "stager/transform/space.hpp"

namespace jitstager::stager {
namespace {

/// The limit on a record's mean number of neighbours. The longest cutoffs of molecular force fields
/// give about 700.
constexpr double max_neighbours = 2000;
/// Keeps rounding from hiding a point that is just within the cutoff.
constexpr double slack = 1 + 1e-9;
/// Estimates of the memory needed, through all stages up to the stored bonds.
constexpr double bytes_per_pair = 96;
constexpr double bytes_per_point = 96;

struct Point {
  wire::Vector3 position;
  uint64_t row : 63;
  uint64_t is_copy : 1;  ///< A periodic image, or a point of another stager's slab.
};

/// Says that the next `count` entries in a list of neighbours belong to the record at `row`.
struct Run {
  uint64_t row;
  uint64_t count;
};

[[noreturn]] void refuse_cutoff(const NeighbourSearch& search, double neighbours,
                                uint64_t records) {
  throw TransformFailure(fmt::format(
      "{} with a cutoff of {} would give each record {:.0f} neighbours or more, and the step "
      "{:.2g} pairs; the limit is {} neighbours. Is the cutoff in the simulation's units?",
      search.option, search.cutoff, neighbours, neighbours * static_cast<double>(records) / 2,
      max_neighbours));
}

/// Sends points, and their periodic images, to the stagers whose slabs they are in or near. Its
/// constructor and distribute() are collective.
class PointDistributor {
 public:
  PointDistributor(const TransformContext& context, const wire::Table& table,
                   const std::vector<uint64_t>& offsets, const NeighbourSearch& search)
      : communicator_(context.communicator),
        space_(context, table),
        rows_(table.rows),
        first_(offsets[communicator_.rank()]) {
    const double cutoff = search.cutoff;
    const std::array<std::pair<double, double>, 3> ranges = ranges_of_fractions();
    double cubes = 1;
    double images = 1;
    double widest = 0;
    for (size_t axis = 0; axis < 3; ++axis) {
      const double extent = (ranges[axis].second - ranges[axis].first) * space_.width(axis);
      margins_[axis] = cutoff / space_.width(axis) * slack;
      // A flat axis, as in two dimensions, has no use for images. A tilt can hide the nearest.
      if (!(extent > 0)) continue;
      if (space_.box().periodic(axis))
        shifts_[axis] = space_.box().shape == wire::Box::Shape::orthogonal ? 1 : 2;
      images *= 1 + 2 * std::min<double>(margins_[axis], shifts_[axis]);
      cubes *= std::ceil(extent * std::sqrt(3) / cutoff);
      if (extent > widest) std::tie(widest, across_) = std::pair(extent, axis);
    }
    // All the records in a cube whose diagonal is the cutoff are each other's neighbours.
    const double least = static_cast<double>(offsets.back()) / cubes - 1;
    if (least > max_neighbours && ranges[0].first <= ranges[0].second)
      refuse_cutoff(search, least, offsets.back());
    const auto share = static_cast<double>(std::max(rows_, offsets.back() / communicator_.size()));
    points_ = share * images;
    context.require_memory(search.option + ", before counting the pairs,",
                           bytes_per_point * points_ + static_cast<double>(table.size_in_bytes()));
    choose_borders(offsets.back());
  }

  std::vector<Point> distribute() {
    outgoing_.assign(communicator_.size(), {});
    for (std::vector<Point>& points : outgoing_)
      points.reserve(static_cast<size_t>(1.1 * points_ / communicator_.size()));
    for (uint64_t row = 0; row < rows_; ++row) {
      Point point{space_.position(row), first_ + row, 0};
      const wire::Vector3 fractions = space_.wrap(point.position);
      if (std::isfinite(point.position[0] + point.position[1] + point.position[2]))
        add_images<0>(point, fractions);
    }
    return communicator_.route(std::move(outgoing_));
  }

 private:
  std::array<std::pair<double, double>, 3> ranges_of_fractions() const {
    std::array<std::array<double, 2>, 3> own{};
    own.fill({HUGE_VAL, -HUGE_VAL});
    for (uint64_t row = 0; row < rows_; ++row) {
      const wire::Vector3 fractions = space_.fractions(row);
      if (!std::isfinite(fractions[0] + fractions[1] + fractions[2])) continue;
      for (size_t axis = 0; axis < 3; ++axis)
        own[axis] = {std::min(own[axis][0], fractions[axis]),
                     std::max(own[axis][1], fractions[axis])};
    }
    return {global_range(communicator_, own[0]), global_range(communicator_, own[1]),
            global_range(communicator_, own[2])};
  }

  void choose_borders(uint64_t records) {
    if (communicator_.size() == 1) return;
    std::vector<double> samples;
    for (uint64_t row = 0; row < rows_; row += records / 256 / communicator_.size() | 1) {
      if (const double fraction = space_.fractions(row)[across_]; std::isfinite(fraction))
        samples.push_back(fraction);
    }
    for (const auto& theirs : communicator_.gather(std::exchange(samples, {})))
      samples.insert(samples.end(), theirs.begin(), theirs.end());
    std::ranges::sort(samples);
    for (uint32_t stager = 1; stager < communicator_.size() && !samples.empty(); ++stager)
      borders_.push_back(samples[samples.size() * stager / communicator_.size()]);
    borders_ = communicator_.broadcast(borders_);
  }

  size_t stager_at(double fraction) const {
    return std::ranges::upper_bound(borders_, fraction) - borders_.begin();
  }

  template <size_t Axis>
  void add_images(const Point& point, const wire::Vector3& fractions) {
    if constexpr (Axis == 3) {
      const double fraction = fractions[across_];
      const size_t last = stager_at(fraction + margins_[across_]);
      for (size_t stager = stager_at(fraction - margins_[across_]); stager <= last; ++stager)
        outgoing_[stager].emplace_back(point).is_copy |= stager != stager_at(fraction) ? 1 : 0;
    } else {
      add_images<Axis + 1>(point, fractions);
      if (fractions[Axis] > margins_[Axis] && fractions[Axis] < 1 - margins_[Axis]) return;
      for (int shift = -shifts_[Axis]; shift <= shifts_[Axis]; ++shift) {
        wire::Vector3 moved = fractions;
        moved[Axis] += shift;
        if (shift == 0 || moved[Axis] < -margins_[Axis] || moved[Axis] > 1 + margins_[Axis])
          continue;
        add_images<Axis + 1>({space_.shifted(point.position, Axis, shift), point.row, 1}, moved);
      }
    }
  }

  Communicator& communicator_;
  Space space_;
  uint64_t rows_;
  uint64_t first_;
  wire::Vector3 margins_{};
  std::array<int, 3> shifts_{};
  size_t across_ = 0;  ///< The axis that the slabs are cut along.
  double points_ = 0;  ///< About how many points this stager will send.
  std::vector<double> borders_;
  std::vector<std::vector<Point>> outgoing_;
};

/// Points in cubes as wide as the cutoff. The cubes are numbered row by row, modulo a size that is
/// about the number of points, so a stray point far away costs no memory.
class CellList {
 public:
  CellList(const std::vector<Point>& points, double cutoff)
      : per_length_(1 / (cutoff * slack)), square_(cutoff * cutoff) {
    std::array<int64_t, 3> lo{};
    std::array<int64_t, 3> hi{};
    if (!points.empty()) lo = hi = cube_of(points[0]);
    for (const Point& point : points) {
      const std::array<int64_t, 3> cube = cube_of(point);
      for (size_t axis = 0; axis < 3; ++axis) {
        lo[axis] = std::min(lo[axis], cube[axis]);
        hi[axis] = std::max(hi[axis], cube[axis]);
      }
    }
    double cubes = 1;
    for (size_t axis = 0; axis < 3; ++axis) cubes *= static_cast<double>(hi[axis] - lo[axis] + 4);
    row_ = (hi[0] - lo[0] + 3) | 1;
    layer_ = row_ * ((hi[1] - lo[1] + 3) | 1);
    is_flat_ = lo[2] == hi[2];
    mask_ = std::bit_ceil(static_cast<uint64_t>(
                std::min(cubes, 2.0 * static_cast<double>(points.size()) + 4))) -
            1;

    starts_.resize(mask_ + 3);
    for (const Point& point : points) ++starts_[(number_of(point) & mask_) + 2];
    std::partial_sum(starts_.begin(), starts_.end(), starts_.begin());
    points_.resize(points.size());
    for (const Point& point : points) points_[starts_[(number_of(point) & mask_) + 1]++] = point;
  }

  const std::vector<Point>& points() const { return points_; }

  /// The points within the cutoff that have a row from `least_row` on, with their distances
  /// squared. One may come twice. The result lasts until the next call.
  std::span<Neighbour> around(const Point& centre, uint64_t least_row) {
    size_t count = 0;
    const auto scan = [&](uint64_t first_cube, uint64_t end_cube) {
      const Point* end = points_.data() + starts_[end_cube];
      const Point* point = points_.data() + starts_[first_cube];
      if (found_.size() < count + (end - point)) found_.resize(2 * (count + (end - point)));
      Neighbour* found = found_.data();
      for (; point != end; ++point) {
        const double x = point->position[0] - centre.position[0];
        const double y = point->position[1] - centre.position[1];
        const double z = point->position[2] - centre.position[2];
        const double square = x * x + y * y + z * z;
        found[count] = {point->row, square};
        count +=
            static_cast<size_t>(square < square_) & static_cast<size_t>(point->row >= least_row);
      }
    };
    const uint64_t own = number_of(centre);
    for (int z = is_flat_ ? 0 : -1; z <= (is_flat_ ? 0 : 1); ++z) {
      for (int y = -1; y <= 1; ++y) {
        const uint64_t first = (own + z * layer_ + y * row_ - 1) & mask_;
        scan(first, std::min(first + 3, mask_ + 1));
        if (first + 3 > mask_ + 1) scan(0, first + 2 - mask_);
      }
    }
    return {found_.data(), count};
  }

 private:
  std::array<int64_t, 3> cube_of(const Point& point) const {
    std::array<int64_t, 3> cube{};
    for (size_t axis = 0; axis < 3; ++axis) {
      const double scaled = std::clamp(point.position[axis] * per_length_, -1e15, 1e15);
      cube[axis] = static_cast<int64_t>(scaled);
      cube[axis] -= scaled < static_cast<double>(cube[axis]) ? 1 : 0;
    }
    return cube;
  }
  uint64_t number_of(const Point& point) const {
    const auto [x, y, z] = cube_of(point);
    return x + y * row_ + z * layer_;
  }

  double per_length_;
  double square_;
  uint64_t row_ = 0;
  uint64_t layer_ = 0;
  uint64_t mask_ = 0;
  bool is_flat_ = false;
  std::vector<uint64_t> starts_;
  std::vector<Point> points_;
  std::vector<Neighbour> found_;
};

/// Estimates the number of pairs in this stager's slab from a sample of its points.
double estimate_pairs(CellList& cells) {
  const std::vector<Point>& points = cells.points();
  const size_t period = points.size() / 512 | 1;
  double neighbours = 0;
  for (size_t p = 0; p < points.size(); p += period) {
    if (points[p].is_copy == 0)
      neighbours += static_cast<double>(cells.around(points[p], 0).size()) - 1;
  }
  return neighbours * static_cast<double>(period) / 2;
}

wire::Table tabulate(const std::vector<Run>& runs, const std::vector<Neighbour>& neighbours,
                     uint64_t first_row, uint64_t rows) {
  std::vector<uint64_t> starts(rows + 1);
  for (const Run& run : runs) starts[run.row - first_row + 1] = run.count;
  std::partial_sum(starts.begin(), starts.end(), starts.begin());
  wire::Table pairs = wire::Table::allocate(
      {{"first", wire::Type::u64}, {"second", wire::Type::u64}, {"distance"}}, neighbours.size());
  const Neighbour* next = neighbours.data();
  for (const Run& run : runs) {
    const uint64_t row = run.row - first_row;
    for (uint64_t pair = starts[row]; pair < starts[row + 1]; ++pair, ++next) {
      pairs.values<uint64_t>(0)[pair] = row;
      pairs.values<uint64_t>(1)[pair] = next->row;
      pairs.values<double>(2)[pair] = next->distance;
    }
  }
  return pairs;
}

}  // namespace

void visit_neighbours(const TransformContext& context, const wire::Table& table,
                      const std::vector<uint64_t>& offsets, const NeighbourSearch& search) {
  Communicator& communicator = context.communicator;
  CellList cells(PointDistributor(context, table, offsets, search).distribute(), search.cutoff);
  const double expected = estimate_pairs(cells);
  const std::vector<double> all = communicator.all_gather(expected);
  const double each = 2 * std::reduce(all.begin(), all.end()) / static_cast<double>(offsets.back());
  if (each > max_neighbours) refuse_cutoff(search, each, offsets.back());
  if (search.prepare) {
    search.prepare(expected, static_cast<double>(table.size_in_bytes()) +
                                 bytes_per_point * static_cast<double>(cells.points().size()));
  }
  for (const Point& point : cells.points()) {
    if (point.is_copy != 0) continue;
    const std::span<Neighbour> found = cells.around(point, point.row + 1);
    std::ranges::sort(found);
    const auto repeats = std::ranges::unique(found, {}, &Neighbour::row);
    if (!search.visit(point.row, found.first(found.size() - repeats.size()))) return;
  }
}

wire::Table find_neighbours(const TransformContext& context, const wire::Table& table,
                            const std::vector<uint64_t>& offsets, const BondRange& range) {
  Communicator& communicator = context.communicator;
  std::vector<std::vector<Run>> runs(communicator.size());
  std::vector<std::vector<Neighbour>> neighbours(communicator.size());
  double needed = 0;  // The sample behind the estimate can miss a dense clump.
  const auto prepare = [&](double pairs, double bytes) {
    context.require_memory("--bonds", bytes + bytes_per_pair * pairs);
    neighbours[communicator.rank()].reserve(static_cast<size_t>(1.2 * pairs));
    runs[communicator.rank()].reserve(table.rows);
    needed = bytes;
  };
  const auto visit = [&](uint64_t row, std::span<const Neighbour> found) {
    const size_t holder = holder_of(offsets, row);
    const size_t before = neighbours[holder].size();
    for (const auto [other, square] : found) {
      if (square >= range.least * range.least)
        neighbours[holder].push_back({other, std::sqrt(square)});
    }
    runs[holder].push_back({row, neighbours[holder].size() - before});
    needed += bytes_per_pair * static_cast<double>(runs[holder].back().count);
    return needed <= context.memory();
  };
  visit_neighbours(context, table, offsets, {"--bonds", range.cutoff, visit, prepare});
  context.require_memory("--bonds, at the least,", needed);
  const std::vector<Run> ours = communicator.route(std::move(runs));
  return tabulate(ours, communicator.route(std::move(neighbours)), offsets[communicator.rank()],
                  table.rows);
}

}  // namespace jitstager::stager
