// A marker file which shows that a spilling tap is still alive, and where its steps begin.
//
// New taps number their steps after whatever is spilled. But a tap that never reached its stagers
// also looks new, and if the other ranks of its simulation are spilling it must use their numbers.
// `recover` also needs to know which taps may yet bring a block that is missing.
#pragma once

#include <map>
#include <optional>

#include "formats/posix/file.hpp"

namespace jitstager::wire {

/// An empty, locked file whose name holds the index of the tap's first step, and the tap's id.
class SpillOwner {
 public:
  SpillOwner(const Path& rank_directory, uint64_t first_step, uint64_t tap);
  /// Also removes the directory, if that is then empty.
  ~SpillOwner();

  /// Returns the first step of each live tap of the stream, by the tap's id. It finds none on a
  /// file system that has no locks.
  static std::map<uint64_t, uint64_t> live_taps(const Path& spill, const std::string& stream);
  /// Returns the latest of those first steps.
  static std::optional<uint64_t> find(const Path& spill, const std::string& stream);
  static bool is_owner_file(const Path& path);
  /// Whether the path is the marker file of a tap that is still alive.
  static bool is_live(const Path& path);

 private:
  Path path_;
  posix::File file_;
};

}  // namespace jitstager::wire
