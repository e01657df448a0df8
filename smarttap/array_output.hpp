// The arrays of a tap's open step: what has been declared, and the copy that each write makes.
#pragma once

#include "smarttap/pending_block.hpp"

namespace jitstager::tap {

/// Wrong calls throw UsageError.
class ArrayOutput {
 public:
  /// Makes room in the pending block's cells for that many more bytes.
  using Grow = std::function<void(uint64_t bytes)>;

  void begin();
  void declare(grid::Array array, PendingBlock& pending);
  /// One that has not been written yet, to describe further.
  grid::Array& edit(std::string_view name, PendingBlock& pending);
  const grid::Array& find(std::string_view name, const PendingBlock& pending) const;

  /// `cells` lie in their array, and are not empty.
  void write(const grid::Array& array, const grid::Cells& cells, grid::Order order,
             const wire::StepInfo& info, AsyncCompiler& kernels, double time_limit,
             const Grow& grow, PendingBlock& pending);
  /// What this rank has written, over the fill value.
  void read(const grid::Array& array, const grid::Cells& into, const PendingBlock& pending) const;

 private:
  struct Declared {
    uint32_t index = 0;
    bool is_written = false;
    CellTreatment operator_schedule;
    std::map<std::pair<grid::Slab, grid::Order>, uint64_t>
        offsets;  ///< Of its writes, if it morphs.
  };

  const Declared& declared(std::string_view name) const;

  std::map<std::string, Declared, std::less<>> arrays_;
  jit::Progress progress_;
  double kernel_seconds_ = 0;
};

}  // namespace jitstager::tap
