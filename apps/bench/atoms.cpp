#include "apps/bench/atoms.hpp"

#include <algorithm>
#include <cmath>
#include <numeric>
#include <random>

namespace jitstager::apps {

wire::Operator Atoms::box_filter() {
  return {.source =
              "PARAM double lo = 0, hi = 1;\n"
              "FILTER bool inside(record r) {\n"
              "  return r.x >= lo && r.x < hi && r.y >= lo && r.y < hi && r.z >= lo && r.z < hi;\n"
              "}\n",
          .file = "box.c"};
}

Atoms::Atoms(size_t count) : id(count), type(count, 1), x(3 * count), v(3 * count), pe(count) {
  std::iota(id.begin(), id.end(), 1);
  std::mt19937_64 random(1);
  std::uniform_real_distribution<double> uniform(-1, 1);
  for (double& value : v) value = uniform(random);
  for (double& value : pe) value = uniform(random) - 3;
}

void Atoms::place(double fraction, bool clustered, bool as_structs) {
  std::mt19937_64 random(2);
  std::uniform_real_distribution<double> uniform(0, 1);
  // Scattered atoms fill a larger cube evenly, with the unit cube at its centre.
  const double side = 1 / std::cbrt(fraction);
  const auto run = static_cast<size_t>(4000 / std::min(0.5, fraction));
  for (size_t i = 0; i < id.size(); ++i) {
    for (size_t axis = 0; axis < 3; ++axis) {
      x[3 * i + axis] = clustered ? uniform(random) : 0.5 + (uniform(random) - 0.5) * side;
    }
    if (clustered && static_cast<double>(i % run) >= fraction * static_cast<double>(run))
      x[3 * i + i / run % 3] += 1;
  }
  structs.resize(as_structs ? id.size() : 0);
  for (size_t i = 0; i < structs.size(); ++i) {
    structs[i] = {id[i],
                  type[i],
                  {x[3 * i], x[3 * i + 1], x[3 * i + 2]},
                  {v[3 * i], v[3 * i + 1], v[3 * i + 2]},
                  pe[i]};
  }
}

std::vector<std::string_view> Atoms::memory() const {
  const auto bytes = [](const auto& array) {
    return std::string_view(reinterpret_cast<const char*>(array.data()),
                            array.size() * sizeof array[0]);
  };
  if (!structs.empty()) return {bytes(structs)};
  return {bytes(id), bytes(type), bytes(x), bytes(v), bytes(pe)};
}

void Atoms::copy_to(char* into) const {
  for (const std::string_view array : memory()) into += array.copy(into, array.size());
}

wire::Layout Atoms::layout() const {
  using enum wire::Type;
  wire::Layout layout{
      {{"id", i64}, {"type", i32}, {"x"}, {"y"}, {"z"}, {"vx"}, {"vy"}, {"vz"}, {"c_pe"}},
      {{0, 0, 8},
       {1, 0, 4},
       {2, 0, 24},
       {2, 8, 24},
       {2, 16, 24},
       {3, 0, 24},
       {3, 8, 24},
       {3, 16, 24},
       {4, 0, 8}}};
  // In a struct, each of the nine columns takes eight bytes.
  for (int64_t c = 0; c < std::ssize(layout.access) && !structs.empty(); ++c)
    layout.access[c] = {0, 8 * c, sizeof(Atom)};
  return layout;
}

std::vector<const char*> Atoms::bases() const {
  const std::vector<std::string_view> arrays = memory();
  std::vector<const char*> bases(arrays.size());
  std::ranges::transform(arrays, bases.begin(), &std::string_view::data);
  return bases;
}

}  // namespace jitstager::apps
