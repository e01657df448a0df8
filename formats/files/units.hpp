// What LAMMPS's unit styles are in SI.
#pragma once

#include <array>
#include <string_view>

#include "formats/wire/data/schema.hpp"

namespace jitstager::files {

/// Each is the SI value of one unit. Reduced and unknown styles have none, and get 1.
struct UnitStyle {
  std::string_view name;
  double length = 1;
  double mass = 1;
  double time = 1;
  double velocity = 1;
  double force = 1;
  double charge = 1;

  static UnitStyle named(std::string_view name);
  bool is_physical() const { return !name.empty(); }
};

struct Unit {
  double si = 1;
  std::array<double, 7> dimension{};
};

/// The unit that the producer gave the column, or else the one its LAMMPS name implies.
Unit unit_of(const wire::Column& column, const UnitStyle& style);

}  // namespace jitstager::files
