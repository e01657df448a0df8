// The blocks that a tap has ended and the stagers have not settled, in memory or in spill files.
// The courier's thread owns it.
#pragma once

#include <functional>
#include <map>

#include "formats/wire/run_directory.hpp"
#include "formats/wire/spill_owner.hpp"
#include "smarttap/parcel.hpp"

namespace jitstager::tap {

/// Steps are counted here from the tap's first.
class Backlog {
 public:
  /// `free_parcel` is called when a parcel leaves memory, with the reason if its block is lost.
  using Free = std::function<void(Parcel&, const std::string& loss)>;

  Backlog(const Identity& identity, Free free_parcel)
      : identity_(identity), free_(std::move(free_parcel)) {}

  /// The stream's index of the tap's first step. Spilling and offering need it.
  std::optional<uint64_t> first_step;
  bool opens_alone = false;  ///< The tap chose that itself, having met no launch.
  double clock_offset = 0;   ///< From this host's wall clock to the run's.

  void add(Parcel parcel);
  bool empty() const { return parcels_.empty() && spilled_.empty(); }
  bool has_spilled() const { return !spilled_.empty(); }
  /// The oldest step that is not settled, and the step after the newest.
  uint64_t oldest() const { return oldest_; }
  uint64_t end() const { return end_; }

  /// Moves the chosen parcels from `first` on to files.
  void spill(const Path& directory, uint64_t first,
             const std::function<bool(const Parcel&)>& chosen);

  /// A view, valid until the step is spilled or settled. A block that is gone is marked as dropped.
  wire::Block block(uint64_t step);

  /// Lets go of the steps before `end`. Their files are removed if `is_safe` says so of the
  /// stream's step, and otherwise left for `recover`.
  void settle(uint64_t end, const std::function<bool(uint64_t)>& is_safe);

 private:
  void write(const Path& directory, const Parcel& parcel);
  wire::Block view(const Parcel& parcel) const;

  const Identity& identity_;
  Free free_;
  uint64_t oldest_ = 0;
  uint64_t end_ = 0;
  std::map<uint64_t, Parcel> parcels_;
  std::map<uint64_t, Path> spilled_;
  std::map<Path, wire::SpillOwner> owners_;  ///< By directory; a new launch may name another.
  std::map<uint64_t, wire::Block> mapped_;   ///< The spilled blocks that have been offered.
};

}  // namespace jitstager::tap
