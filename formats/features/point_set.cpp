#include "formats/features/point_set.hpp"

#include <nanoflann.hpp>

#include <algorithm>
#include <cmath>

namespace jitstager::features {
namespace {

using wire::Vector3;

/// A margin for rounding errors in the bounds that prune the search. The final comparison of
/// distances has no margin.
constexpr double slack = 1e-9;

bool is_finite(const Vector3& point) {
  return std::ranges::all_of(point, [](double x) { return std::isfinite(x); });
}

double fraction(const Vector3& point, const wire::Box& box, const std::array<Vector3, 3>& inverse,
                size_t axis) {
  double sum = 0;
  for (size_t k = 0; k < 3; ++k) sum += (point[k] - box.lo[k]) * inverse[k][axis];
  return sum;
}

Vector3 moved(Vector3 point, const Vector3& edge, double times) {
  for (size_t k = 0; k < 3 && times != 0; ++k) point[k] += times * edge[k];
  return point;
}

/// A result set of nanoflann's that stops at the first point within reach.
struct FirstWithin {
  double squared;
  bool found = false;

  bool addPoint(double distance, uint32_t /*index*/) {  // NOLINT(readability-identifier-naming)
    found = distance <= squared;
    return !found;
  }
  double worstDist() const {
    return squared * (1 + slack) + 1e-300;
  }  // NOLINT(readability-identifier-naming)
  bool full() const { return found; }
  void sort() const {}
};

}  // namespace

JITSTAGER_DEFINE_JSON(Sites, count, points)

void Sites::add(Vector3 point, const wire::Box& box) {
  const Vector3 given = point;
  const auto inverse = box.inverse_cell();
  for (size_t axis = 0; axis < 3; ++axis) {
    const double images = std::floor(fraction(given, box, inverse, axis));
    if (box.periodic(axis) && std::isfinite(images)) point = moved(point, box.cell[axis], -images);
  }
  if (is_finite(point)) append({1, {point}});
}

void Sites::append(const Sites& later) {
  count += later.count;
  if (are_too_many()) {
    points = {};
  } else {
    points.insert(points.end(), later.points.begin(), later.points.end());
  }
}

struct PointSet::Tree {
  explicit Tree(std::vector<Vector3> given) : points(std::move(given)), index(3, *this) {
    if (!points.empty()) low = high = points.front();
    for (const Vector3& point : points) {
      for (size_t k = 0; k < 3; ++k) {
        low[k] = std::min(low[k], point[k]);
        high[k] = std::max(high[k], point[k]);
      }
    }
  }

  size_t kdtree_get_point_count() const { return points.size(); }
  double kdtree_get_pt(size_t point, size_t axis) const { return points[point][axis]; }
  template <class Bounds>
  bool kdtree_get_bbox(Bounds& /*bounds*/) const {
    return false;
  }

  std::vector<Vector3> points;
  Vector3 low{};  ///< With `high`, the box that bounds the points.
  Vector3 high{};
  nanoflann::KDTreeSingleIndexAdaptor<nanoflann::L2_Simple_Adaptor<double, Tree>, Tree, 3> index;
};

PointSet::PointSet(std::vector<Vector3> points)
    : tree_(std::make_unique<Tree>(std::move(points))) {}
PointSet::~PointSet() = default;

PointSet::Search::Search(const PointSet& set, const wire::Box& box)
    : set_(&set), box_(box), inverse_(box.inverse_cell()) {
  const Tree& tree = *set.tree_;
  for (size_t axis = 0; axis < 3 && !tree.points.empty(); ++axis) {
    for (size_t k = 0; k < 3; ++k) {
      const double from_low = (tree.low[k] - box.lo[k]) * inverse_[k][axis];
      const double from_high = (tree.high[k] - box.lo[k]) * inverse_[k][axis];
      least_[axis] += std::min(from_low, from_high);
      most_[axis] += std::max(from_low, from_high);
      per_length_[axis] += inverse_[k][axis] * inverse_[k][axis];
    }
    per_length_[axis] = std::sqrt(per_length_[axis]);
    periodic_[axis] = box.periodic(axis) && std::isnormal(per_length_[axis]);
  }
}

bool PointSet::Search::finds(const Vector3& point, double radius) const {
  if (set_->tree_->points.empty() || !is_finite(point) || !(radius >= 0)) return false;
  // Find the point's periodic images that come within reach of the sites. No image further than two
  // cells from them can be the nearest. The count is capped in case the box is absurdly small.
  Vector3 first{};
  std::array<int, 3> counts{1, 1, 1};
  for (size_t axis = 0; axis < 3; ++axis) {
    if (!periodic_[axis]) continue;
    const double at = fraction(point, box_, inverse_, axis);
    const double reach = std::min(radius * per_length_[axis], 2.0) + slack;
    first[axis] = std::ceil(least_[axis] - reach - at);
    counts[axis] =
        static_cast<int>(std::fmin(std::floor(most_[axis] + reach - at) - first[axis] + 1, 16));
    if (counts[axis] <= 0) return false;
  }
  FirstWithin result{radius * radius};
  for (int image = 0; image < counts[0] * counts[1] * counts[2] && !result.found; ++image) {
    Vector3 shifted = point;
    for (int axis = 0, rest = image; axis < 3; rest /= counts[axis++]) {
      shifted = moved(shifted, box_.cell[axis], first[axis] + rest % counts[axis]);
    }
    set_->tree_->index.findNeighbors(result, shifted.data(), {});
  }
  return result.found;
}

}  // namespace jitstager::features
