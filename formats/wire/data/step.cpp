#include "formats/wire/data/step.hpp"

#include <algorithm>

#include "formats/posix/error.hpp"

namespace jitstager::wire {
namespace {

std::string checked(std::string_view boundary) {
  if (!is_boundary(boundary)) {
    throw UsageError("'" + std::string(boundary) +
                     "' is not a boundary: give three pairs of p, f, s or m, as in \"pp pp fs\"");
  }
  return std::string(boundary);
}

}  // namespace

bool is_boundary(std::string_view flags) {
  if (flags.size() != 8) return false;
  for (size_t i = 0; i < flags.size(); ++i) {
    const std::string_view allowed = i % 3 == 2 ? " " : "pfsm";
    if (allowed.find(flags[i]) == std::string_view::npos) return false;
  }
  return true;
}

Box Box::bounded(const Vector3& lo, const Vector3& hi, const std::optional<Vector3>& tilt,
                 std::string_view boundary) {
  const auto [xy, xz, yz] = tilt.value_or(Vector3{});
  return {tilt ? Shape::triclinic : Shape::orthogonal,
          lo,
          hi,
          {{{hi[0] - lo[0], 0, 0}, {xy, hi[1] - lo[1], 0}, {xz, yz, hi[2] - lo[2]}}},
          checked(boundary)};
}

Box Box::general(const Vector3& origin, const std::array<Vector3, 3>& cell,
                 std::string_view boundary) {
  return {Shape::general,
          origin,
          {origin[0] + cell[0][0], origin[1] + cell[1][1], origin[2] + cell[2][2]},
          cell,
          checked(boundary)};
}

std::array<Vector3, 3> Box::inverse_cell() const {
  const auto cofactor = [this](size_t i, size_t j) {
    return cell[(i + 1) % 3][(j + 1) % 3] * cell[(i + 2) % 3][(j + 2) % 3] -
           cell[(i + 1) % 3][(j + 2) % 3] * cell[(i + 2) % 3][(j + 1) % 3];
  };
  const double volume =
      cell[0][0] * cofactor(0, 0) + cell[0][1] * cofactor(0, 1) + cell[0][2] * cofactor(0, 2);
  std::array<Vector3, 3> inverse{};
  if (volume == 0) return inverse;
  for (size_t i = 0; i < 3; ++i) {
    for (size_t j = 0; j < 3; ++j) inverse[i][j] = cofactor(j, i) / volume;
  }
  return inverse;
}

const Attribute* StepInfo::find_attribute(std::string_view name) const {
  const auto found = std::ranges::find(attributes, name, &Attribute::name);
  return found == attributes.end() ? nullptr : &*found;
}

std::vector<std::string> StepInfo::numeric_attribute_names() const {
  std::vector<std::string> names;
  for (const Attribute& attribute : attributes) {
    if (!attribute.text) names.push_back(attribute.name);
  }
  return names;
}

}  // namespace jitstager::wire
