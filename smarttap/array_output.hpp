// The arrays of a tap's open step: what has been declared, and the copy that each write makes.
#pragma once

#include "smarttap/parcel.hpp"

namespace jitstager::tap {

/// Wrong calls throw UsageError.
class ArrayOutput {
 public:
  /// Makes room in the parcel's cells for that many more bytes.
  using Grow = std::function<void(uint64_t bytes)>;

  void begin();
  void declare(grid::Array array, Parcel& parcel);
  /// One that has not been written yet, to describe further.
  grid::Array& edit(std::string_view name, Parcel& parcel);
  const grid::Array& find(std::string_view name, const Parcel& parcel) const;

  /// `cells` lie in their array, and are not empty.
  void write(const grid::Array& array, const grid::Cells& cells, grid::Order order,
             const wire::StepInfo& info, KernelSupply& kernels, double time_limit, const Grow& grow,
             Parcel& parcel);
  /// What this rank has written, over the fill value.
  void read(const grid::Array& array, const grid::Cells& into, const Parcel& parcel) const;

 private:
  struct Declared {
    uint32_t index = 0;
    bool is_written = false;
    CellOrders orders;
    std::map<std::pair<grid::Slab, grid::Order>, uint64_t>
        offsets;  ///< Of its writes, if it morphs.
  };

  const Declared& declared(std::string_view name) const;

  std::map<std::string, Declared, std::less<>> arrays_;
  jit::Progress progress_;
  double kernel_seconds_ = 0;
};

}  // namespace jitstager::tap
