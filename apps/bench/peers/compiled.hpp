// C that is compiled ahead of time, for baselines. That is done where the benchmark runs, since an
// installed one may have been built on another CPU.
#pragma once

#include <functional>

#include "apps/bench/atoms.hpp"
#include "apps/bench/results.hpp"

namespace jitstager::apps {

/// The functions of these names, as each of this host's cc and clang-19 builds them. Throws Error
/// if there is neither. They stay loaded.
std::vector<void*> compile_c(const std::string& source, const std::vector<std::string>& flags,
                             const std::vector<std::string>& names);

/// The loops of by_hand.c, at -O3 -march=native.
const std::vector<BoxFilter*>& filters_by_hand();

/// Adds each of those loops as a timed case that fills `kept`.
void add_filters_by_hand(const Atoms& atoms, const wire::Table& kept, TimedCases& cases);

/// Allocates a table for the atoms, with its columns staggered in the cache as a tap's are.
wire::Table room_for(const Atoms& atoms);
KeptColumns columns_of(const wire::Table& table);

}  // namespace jitstager::apps
