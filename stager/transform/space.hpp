// Where a step's records lie in its cell. A step without a box gets the one around its records.
#pragma once

#include <cmath>

#include "stager/transform/context.hpp"

namespace jitstager::stager {

class Space {
 public:
  /// Collective. The table must outlive the Space. An axis that has no column is taken to be flat.
  Space(const TransformContext& context, const wire::Table& table);

  const wire::Box& box() const { return box_; }
  /// The distance between the cell's two faces across an axis.
  double width(size_t axis) const {
    return 1 / std::hypot(inverse_[0][axis], inverse_[1][axis], inverse_[2][axis]);
  }

  wire::Vector3 position(uint64_t row) const {
    wire::Vector3 position = box_.lo;
    for (size_t axis = 0; axis < 3; ++axis) {
      if (!columns_[axis]) continue;
      position[axis] = table_.schema[*columns_[axis]].type == wire::Type::f64
                           ? table_.at<double>(*columns_[axis], row)
                           : table_.number(*columns_[axis], row);
    }
    return position;
  }

  /// Moves a position into the cell on the periodic axes, and returns its fractions of the edges.
  wire::Vector3 wrap(wire::Vector3& position) const {
    wire::Vector3 fractions{};
    for (size_t i = 0; i < 3; ++i) {
      for (size_t axis = 0; axis < 3; ++axis) {
        if (inverse_[i][axis] != 0)
          fractions[axis] += (position[i] - box_.lo[i]) * inverse_[i][axis];
      }
    }
    for (size_t axis = 0; axis < 3; ++axis) {
      if ((fractions[axis] >= 0 && fractions[axis] < 1) || !box_.periodic(axis)) continue;
      const double images = std::floor(fractions[axis]);
      fractions[axis] -= images;
      position = shifted(position, axis, -images);
    }
    return fractions;
  }
  wire::Vector3 fractions(uint64_t row) const {
    wire::Vector3 unwrapped = position(row);
    return wrap(unwrapped);
  }

  wire::Vector3 shifted(wire::Vector3 position, size_t axis, double edges) const {
    for (size_t i = 0; i < 3; ++i) position[i] += edges * box_.cell[axis][i];
    return position;
  }

 private:
  const wire::Table& table_;
  std::array<std::optional<size_t>, 3> columns_;
  wire::Box box_;
  std::array<wire::Vector3, 3> inverse_;
};

/// Which of `cells` equal parts of an edge holds the fraction. What lies outside the edge belongs
/// to the nearest, and NaN to the first.
inline int64_t cell_of(double fraction, int64_t cells) {
  const double scaled = fraction * static_cast<double>(cells);
  return scaled > 0 ? static_cast<int64_t>(std::min(scaled, static_cast<double>(cells - 1))) : 0;
}

}  // namespace jitstager::stager
