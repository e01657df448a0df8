#include "stager/transform/space.hpp"

namespace jitstager::stager {

Space::Space(const TransformContext& context, const wire::Table& table)
    : table_(table), box_(context.box) {
  const std::array<std::string, 3> names = {"x", "y", "z"};
  for (size_t axis = 0; axis < 3; ++axis) columns_[axis] = find_column(table.schema, names[axis]);
  // A two-dimensional code may give its box no depth.
  if (box_.cell[2] == wire::Vector3{} && box_.shape != wire::Box::Shape::none) {
    box_.cell[2][2] = 1;
    box_.boundary.replace(6, 2, "ff");
  }
  if (box_.inverse_cell() == decltype(inverse_){}) {
    wire::Vector3 lo{};
    wire::Vector3 hi{1, 1, 1};
    for (size_t axis = 0; axis < 3; ++axis) {
      if (!columns_[axis]) continue;
      const auto [least, most] = global_range(context.communicator, numbers_of(table, names[axis]));
      if (least > most) continue;
      lo[axis] = least;
      hi[axis] = least < most ? most : least + std::max(std::abs(least), 1.0);
    }
    box_ = wire::Box::bounded(lo, hi, std::nullopt, "ff ff ff");
  }
  inverse_ = box_.inverse_cell();
}

}  // namespace jitstager::stager
