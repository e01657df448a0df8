// Reads cells of steps that every rank has ended: from the stagers' queues while those hold them,
// and from the step's file after.
#pragma once

#include <atomic>
#include <functional>

#include "formats/grid/cells.hpp"
#include "formats/wire/run/run_directory.hpp"

namespace jitstager::tap {

/// Throws UsageError unless the array has this type, and holds the slab.
void check_read(const grid::Array& array, wire::Type type, const grid::Slab& slab);

/// Thread-safe: each smarttap_start_read calls it from a thread of its own.
class ArrayReader {
 public:
  ArrayReader(wire::RunDirectory run, std::string stream)
      : run_(std::move(run)), stream_(std::move(stream)) {}

  /// The index of the `back`-th last of the stored steps before `end`. Throws Error if there is
  /// none.
  uint64_t stored_step(uint64_t back, uint64_t end) const;

  /// Waits for the step, up to the run's timeout, fills `into`, and returns the array's
  /// declaration. Pass a null `into` to get only the declaration.
  grid::Array read(uint64_t step, const std::string& name, wire::Type type,
                   const grid::Cells* into) const;
  /// Makes the reads that are waiting, and all later ones, throw Error.
  void cancel() { cancelled_ = true; }

 private:
  wire::RunDirectory run_;
  std::string stream_;
  std::atomic<bool> cancelled_ = false;
};

}  // namespace jitstager::tap
