// What a producer says about a step, apart from its records.
#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace jitstager::wire {

using Vector3 = std::array<double, 3>;

struct Box {
  enum class Shape : uint8_t { none, orthogonal, triclinic, general };

  Shape shape = Shape::none;
  Vector3 lo{};                   ///< The cell's origin.
  Vector3 hi{};                   ///< As the producer gave it: lo plus the diagonal would round.
  std::array<Vector3, 3> cell{};  ///< The edge vectors a, b and c.
  std::string boundary;           ///< LAMMPS's flags, such as "pp pp fs".

  /// LAMMPS's restricted cell. `tilt` is xy, xz and yz; without it the box is orthogonal.
  static Box bounded(const Vector3& lo, const Vector3& hi, const std::optional<Vector3>& tilt,
                     std::string_view boundary);
  static Box general(const Vector3& origin, const std::array<Vector3, 3>& cell,
                     std::string_view boundary);

  bool periodic(size_t axis) const { return boundary.size() == 8 && boundary[3 * axis] == 'p'; }
  /// The matrix that takes (position - lo), as a row, to fractions of the edge vectors.
  std::array<Vector3, 3> inverse_cell() const;

  bool operator==(const Box&) const = default;
};

bool is_boundary(std::string_view flags);

struct Attribute {
  std::string name;
  double number = 0;
  std::optional<std::string> text;  ///< When set, the attribute is text and snippets do not see it.

  bool operator==(const Attribute&) const = default;
};

struct StepInfo {
  int64_t timestep = 0;
  std::optional<double> time;
  std::string units;  ///< A LAMMPS unit style such as "metal"; empty when unknown.
  Box box;
  std::vector<Attribute> attributes;

  const Attribute* find_attribute(std::string_view name) const;
  std::vector<std::string> numeric_attribute_names() const;

  bool operator==(const StepInfo&) const = default;
};

}  // namespace jitstager::wire
