// The manifest lists the array writes that a block holds. The cells themselves are in the block's
// section of bytes.
#pragma once

#include "formats/grid/cells.hpp"

namespace jitstager::grid {

struct Write {
  uint32_t array = 0;
  Slab slab;
  Order order = Order::c;
  uint64_t offset = 0;  ///< Where its packed cells start in the block's section of bytes.
  /// Whether the array's operator has already run. If so, the slab lies in the operator's region,
  /// and the cells of each array that the operator stores follow one another.
  bool is_cooked = false;
};

struct Manifest {
  std::vector<Array> arrays;  ///< As the simulation declared them.
  std::vector<Write> writes;  ///< In the order in which they were made.
  uint32_t version = 0;       ///< The version of the operator that made the cooked writes.
  wire::Faults faults;

  /// Spill files hold this, so its form may only be added to.
  std::string encode() const;
  /// Throws Error unless the arrays and slabs are valid.
  static Manifest decode(std::string_view bytes);
};

/// The room that packed cells take in a block.
inline uint64_t room_for(int64_t cells, wire::Type type) {
  return (cells * width(type) + 7) / 8 * 8;
}

}  // namespace jitstager::grid
