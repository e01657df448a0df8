// The named pipes of one job's ranks. The ranks wait for each other, so a reader that waited for
// one pipe alone could stop the very rank that it waits for.
#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "formats/posix/file.hpp"

namespace jitstager::files {

class PipeSet {
 public:
  /// Opens those of `paths` that are pipes, without waiting for their writers.
  explicit PipeSet(const std::vector<Path>& paths);

  bool has(const Path& path) const { return pipes_.contains(path); }
  /// Returns the pipe's next bytes, which are none at its end; or nullopt if nothing came for a
  /// moment. Only while that pipe is empty does it take in what the others hold.
  std::optional<std::string> read(const Path& path);

 private:
  struct Pipe {
    posix::File file;  ///< It is closed at the end.
    std::string unread;

    void take_in();
  };

  std::map<Path, Pipe> pipes_;
};

}  // namespace jitstager::files
