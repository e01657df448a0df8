// Works out which parts of overlapping writes remain visible after the later ones. This is the core
// of the compactor, and does no I/O.
#pragma once

#include <span>

#include "formats/grid/slab.hpp"

namespace jitstager::grid {

struct Visible {
  Slab slab;
  size_t write = 0;  ///< The index of the last write that holds these cells.
};

/// Disjoint parts that cover all the writes, in order of write. A write that nothing overlaps stays
/// whole. For n writes it takes about n log n, beyond the size of the result.
std::vector<Visible> overlay(std::span<const Slab> writes);

/// A read, split into what queued writes can serve and the rest.
struct SplitRead {
  std::vector<Visible> stolen;
  std::vector<Slab> rest;
};

SplitRead steal(const Slab& read, std::span<const Slab> writes);

}  // namespace jitstager::grid
