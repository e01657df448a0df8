// What a block has written to arrays. The cells lie in the block's section of bytes.
#pragma once

#include "formats/grid/cells.hpp"

namespace jitstager::grid {

struct Write {
  uint32_t array = 0;
  Slab slab;
  Order order = Order::c;
  uint64_t offset = 0;  ///< Of its cells, which are packed.
  /// The array's operator has run: the slab lies in its region, and the cells of each array that it
  /// stores follow one another.
  bool is_cooked = false;
};

struct Manifest {
  std::vector<Array> arrays;  ///< As the simulation declared them.
  std::vector<Write> writes;  ///< In the order in which they were made.
  uint32_t version = 0;       ///< Of the operator that cooked some.
  wire::Faults faults;

  /// Spill files hold this, so its form may only be added to.
  std::string encode() const;
  /// Throws Error unless the arrays and slabs are sound.
  static Manifest decode(std::string_view bytes);
};

/// The room that packed cells take in a block.
inline uint64_t room_for(int64_t cells, wire::Type type) {
  return (cells * width(type) + 7) / 8 * 8;
}

}  // namespace jitstager::grid
