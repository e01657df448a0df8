// Means over blocks of an array's cells.
#pragma once

#include "formats/grid/cells.hpp"

namespace jitstager::grid {

/// Makes an array `factor` times coarser on each axis that has a coordinate. A block at the far
/// edge of an axis may have fewer cells.
class Coarsening {
 public:
  Coarsening(const Array& fine, int64_t factor);

  /// It is f32 if the fine array is, and otherwise f64.
  const Array& coarse() const { return coarse_; }
  int64_t cells_in_block() const;
  /// The fine cells whose means a slab of the coarse array holds. The slab must have no strides.
  Slab blocks_of(const Slab& slab) const;
  /// Sets `means`, whose memory is packed in C order. `fine` is blocks_of() its slab. Each block is
  /// summed in C order, so its mean does not depend on how the array is cut up.
  void average(const Cells& fine, const Cells& means) const;

 private:
  Array fine_;
  Array coarse_;
  std::vector<int64_t> factors_;
};

}  // namespace jitstager::grid
