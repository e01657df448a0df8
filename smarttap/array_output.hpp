// The arrays of a tap's open step: what has been declared, and the copy that each write makes.
#pragma once

#include "smarttap/pending_block.hpp"

namespace jitstager::tap {

/// Used only by the simulation's thread. A call that breaks the array API's rules throws
/// UsageError.
class ArrayOutput {
 public:
  /// Makes room in the pending block's cells for that many more bytes.
  using Grow = std::function<void(uint64_t bytes)>;

  void begin();
  void declare(grid::Array array, PendingBlock& pending);
  /// Returns an array's declaration so that it can be changed, which is allowed until its first
  /// write.
  grid::Array& edit(std::string_view name, PendingBlock& pending);
  const grid::Array& find(std::string_view name, const PendingBlock& pending) const;

  /// Appends the cells to the pending block: cooked if the array's kernel is ready, and otherwise
  /// raw. `cells` must lie within the array and must not be empty.
  void write(const grid::Array& array, const grid::Cells& cells, grid::Order order,
             const wire::StepInfo& info, AsyncCompiler& kernels, double time_limit,
             const Grow& grow, PendingBlock& pending);
  /// Reads back what this rank has written in the open step. Other cells get the fill value.
  void read(const grid::Array& array, const grid::Cells& into, const PendingBlock& pending) const;

 private:
  struct Declared {
    uint32_t index = 0;
    bool is_written = false;
    CellTreatment treatment;
    std::map<std::pair<grid::Slab, grid::Order>, uint64_t>
        /// Where each slab was written in the block, so that morphing can overwrite a repeated
        /// write in place.
        offsets;
  };

  const Declared& declared(std::string_view name) const;

  std::map<std::string, Declared, std::less<>> arrays_;
  jit::Progress progress_;
  double kernel_seconds_ = 0;
};

}  // namespace jitstager::tap
