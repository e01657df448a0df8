// Applies an operator to one array's cells: it keeps a region of them, and runs the operator's
// FIELDs while copying. Taps and stagers both use it.
#pragma once

#include "formats/grid/manifest.hpp"
#include "formats/grid/region.hpp"
#include "jit/cell_records.hpp"
#include "jit/kernel.hpp"

namespace jitstager::jit {

/// The plan of the kernel for an array. Only an operator that has a snippet needs one.
KernelPlan plan_for_cells(const wire::Operator& op, const CellRecords& records,
                          const wire::StepInfo& info);

/// A snippet fits cells only if it does nothing but compute FIELDs.
Misfit cell_snippet_misfit(const wire::Operator& op, const Compilation& compilation);

/// `compilation` is null if the operator has no snippet.
Misfit cells_misfit(const wire::Operator& op, const grid::Region& region, const grid::Array& array,
                    const Compilation* compilation);

class BoundCellKernel {
 public:
  /// `kernel` is null if the operator has no snippet. The operator must fit the array.
  BoundCellKernel(const wire::Operator& op, const grid::Region& region, CellRecords records,
                  std::shared_ptr<const Kernel> kernel);

  const CellRecords& records() const { return records_; }
  /// The arrays that the operator stores. The first has the input array's name. There are none if
  /// the region holds no cell.
  const std::vector<grid::Array>& stored() const { return stored_; }
  /// The part of a slab that is stored.
  std::optional<grid::Slab> clip(const grid::Slab& slab) const;
  /// The bytes that cook() needs for a slab that clip() returned.
  uint64_t room_for(const grid::Slab& clipped) const;

  /// Cooks clipped cells into `room`, in `order`. There is a view of them for each array of
  /// records(). Returns false if it passed the deadline.
  bool cook(const std::vector<grid::Cells>& cells, grid::Order order, char* room, uint64_t step,
            const wire::StepInfo& info, double deadline, Progress& progress) const;
  /// Views of what cook() wrote to `room`, one for each stored array, in that array's own indices.
  std::vector<grid::Cells> results(const grid::Slab& clipped, grid::Order order, char* room) const;

 private:
  CellRecords records_;
  std::optional<grid::Slab> region_;
  std::shared_ptr<const Kernel> kernel_;
  Arguments arguments_;
  std::vector<grid::Array> stored_;
};

}  // namespace jitstager::jit
