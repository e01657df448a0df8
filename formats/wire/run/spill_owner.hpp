// Shows that a tap which spills into a rank's directory still lives, and where its steps begin.
//
// New taps number their steps after whatever is spilled. But a tap that never reached its stagers
// looks new too, while the other ranks of its simulation spill, and must take up their numbers.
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

  /// The first step of each live tap of the stream, by the tap's id. It finds none on a file system
  /// that has no locks.
  static std::map<uint64_t, uint64_t> live_taps(const Path& spill, const std::string& stream);
  /// The latest of those first steps.
  static std::optional<uint64_t> find(const Path& spill, const std::string& stream);
  static bool is_owner_file(const Path& path);
  /// Whether the path is such a file of a tap that still lives.
  static bool is_live(const Path& path);

 private:
  Path path_;
  posix::File file_;
};

}  // namespace jitstager::wire
