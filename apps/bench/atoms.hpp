// The benchmarks' simulation: atoms in LAMMPS's layout, or as structs.
#pragma once

#include <vector>

#include "apps/bench/peers/by_hand.h"
#include "formats/wire/data/operator.hpp"
#include "formats/wire/data/table.hpp"

namespace jitstager::apps {

struct Atoms {
  static constexpr size_t bytes_each = 68;
  /// A filter that keeps the atoms in the unit cube.
  static wire::Operator box_filter();

  explicit Atoms(size_t count);

  /// Puts about `fraction` of the atoms in the unit cube: each by chance, or else in runs of a few
  /// thousand, as in a simulation that sorts its atoms in space.
  void place(double fraction, bool clustered, bool as_structs = false);

  AtomArrays arrays() const {
    return {id.size(),
            id.data(),
            type.data(),
            x.data(),
            v.data(),
            pe.data(),
            structs.empty() ? nullptr : structs.data()};
  }
  std::vector<std::string_view> memory() const;
  /// Copies memory() with memcpy, which is the baseline of many benchmarks.
  void copy_to(char* into) const;
  wire::Layout layout() const;
  std::vector<const char*> bases() const;

  std::vector<int64_t> id;
  std::vector<int32_t> type;
  std::vector<double> x;
  std::vector<double> v;
  std::vector<double> pe;
  std::vector<Atom> structs;  ///< If not empty, these are used in place of the arrays.
};

}  // namespace jitstager::apps
