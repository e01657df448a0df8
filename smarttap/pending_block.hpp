// A block inside the tap, from its first record until its step is stored.
#pragma once

#include <memory>
#include <string>

#include "formats/wire/messages/block.hpp"
#include "smarttap/async_compiler.hpp"
#include "smarttap/buffer.hpp"
#include "smarttap/tap_session.hpp"

namespace jitstager::tap {

struct PendingBlock {
  struct Part {
    std::shared_ptr<const wire::Schema> schema;  ///< Null if the block has no such part.
    std::unique_ptr<Buffer> buffer;              ///< May be null if there are no rows.
    uint64_t rows = 0;
  };

  uint64_t step = 0;  ///< Counted from the tap's first.
  wire::StepInfo info;
  Part cooked;                                 ///< Its buffer also has the kernel's side columns.
  std::shared_ptr<const wire::Layout> layout;  ///< Of the records that the kernel saw.
  std::shared_ptr<const BoundKernel> bound_kernel;  ///< What cooked it.
  jit::Progress progress;
  Part raw;    ///< The records that follow those the kernel saw.
  Part cells;  ///< Bytes, in which the manifest's writes lie.
  grid::Manifest manifest;
  double interval_began = 0;
  double began = 0;
  double blocked = 0;
  std::string remark;
  bool dropped = false;
  bool overflows = false;        ///< It is beyond the budget, so it goes straight to a spill file.
  wire::KernelCost kernel_cost;  ///< Only its times.
  std::string summary;
  std::string slabs;  ///< The manifest, once it is encoded.

  std::array<Part*, 3> parts() { return {&cooked, &raw, &cells}; }
  bool lies_in(const transport::MemoryFile* file) const {
    return std::ranges::all_of(std::array{&cooked, &raw, &cells}, [file](const Part* part) {
      return !part->buffer || part->buffer->file() == file;
    });
  }

  /// Encodes the manifest, and makes the summary if the operator has one. It is slow, so it is for
  /// the progress thread.
  void summarise(uint32_t rank);
  /// For a block whose summary has been made elsewhere. It adds the tags.
  void take_summary(features::Summary made, uint32_t rank);
  /// Whether it is wholly cooked, by an operator under which its step may turn out to be quiet.
  bool awaits_trigger() const {
    return cooked.schema && bound_kernel->has_trigger() && !raw.schema && slabs.empty() && !dropped;
  }

  /// A view, valid while the pending block has its buffers. Its regions have no fabric keys yet.
  wire::Block as_block(const Identity& identity, uint64_t first_step) const;
};

}  // namespace jitstager::tap
