#include "formats/files/units.hpp"

#include <algorithm>

namespace jitstager::files {
namespace {

constexpr double avogadro = 6.02214076e23;
constexpr double proton_charge = 1.602176634e-19;
constexpr double gram_per_mole = 1e-3 / avogadro;
constexpr double bohr = 5.29177210903e-11;
constexpr double hartree = 4.3597447222071e-18;

constexpr auto styles = std::to_array<UnitStyle>({
    {"real", 1e-10, gram_per_mole, 1e-15, 1e5, 4184 / avogadro / 1e-10, proton_charge},
    {"metal", 1e-10, gram_per_mole, 1e-12, 1e2, proton_charge / 1e-10, proton_charge},
    {"si", 1, 1, 1, 1, 1, 1},
    {"cgs", 1e-2, 1e-3, 1, 1e-2, 1e-5, 3.33564095198152e-10},
    {"electron", bohr, gram_per_mole, 1e-15, bohr / 1.03275e-15, hartree / bohr, proton_charge},
    {"micro", 1e-6, 1e-15, 1e-6, 1, 1e-9, 1e-12},
    {"nano", 1e-9, 1e-21, 1e-9, 1, 1e-12, proton_charge},
});

}  // namespace

UnitStyle UnitStyle::named(std::string_view name) {
  const auto* found = std::ranges::find(styles, name, &UnitStyle::name);
  return found == styles.end() ? UnitStyle{} : *found;
}

Unit unit_of(const wire::Column& column, const UnitStyle& style) {
  if (column.unit_si != 0) return {column.unit_si, column.dimension};
  const auto is = [&column](std::initializer_list<std::string_view> names) {
    return std::ranges::find(names, column.name) != names.end();
  };
  if (is({"x", "y", "z", "xu", "yu", "zu", "radius", "diameter"})) return {style.length, {1}};
  if (is({"vx", "vy", "vz"})) return {style.velocity, {1, 0, -1}};
  if (is({"fx", "fy", "fz"})) return {style.force, {1, 1, -2}};
  if (is({"mass"})) return {style.mass, {0, 1}};
  if (is({"q"})) return {style.charge, {0, 0, 1, 1}};
  return {};
}

}  // namespace jitstager::files
