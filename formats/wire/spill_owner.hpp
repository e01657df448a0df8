// Shows that the tap which spills into a rank's directory still lives, and where its steps begin.
//
// New taps number their steps after whatever is spilled. But a tap that never reached its stagers
// looks new too, while the other ranks of its simulation spill, and must take up their numbers.
#pragma once

#include <optional>
#include <string>

#include "formats/posix/file.hpp"

namespace jitstager::wire {

/// An empty, locked file whose name holds the index of the tap's first step.
class SpillOwner {
 public:
  SpillOwner(const Path& rank_directory, uint64_t first_step);
  /// Also removes the directory, if that is then empty.
  ~SpillOwner();

  /// The first step of a live tap of the stream, if there is one and the file system has locks.
  static std::optional<uint64_t> find(const Path& spill, const std::string& stream);
  /// Whether the path is such a file of a tap that has ended.
  static bool is_abandoned(const Path& path);

 private:
  Path path_;
  posix::File file_;
};

}  // namespace jitstager::wire
