#include "formats/wire/spill_owner.hpp"

#include <fcntl.h>
#include <sys/file.h>
#include <unistd.h>

namespace jitstager::wire {
namespace {

constexpr const char* extension = ".owner";

bool is_locked(const Path& path) {
  const int descriptor = ::open(path.c_str(), O_RDONLY | O_CLOEXEC);
  if (descriptor < 0) return false;
  const posix::File file(descriptor, path.string());
  return ::flock(descriptor, LOCK_SH | LOCK_NB) != 0 && errno == EWOULDBLOCK;
}

}  // namespace

SpillOwner::SpillOwner(const Path& rank_directory, uint64_t first_step)
    : path_(rank_directory / (std::to_string(first_step) + extension)),
      file_(path_, O_RDWR | O_CREAT) {
  ::flock(file_.descriptor(), LOCK_EX | LOCK_NB);
}

SpillOwner::~SpillOwner() {
  ::unlink(path_.c_str());
  ::rmdir(path_.parent_path().c_str());
}

std::optional<uint64_t> SpillOwner::find(const Path& spill, const std::string& stream) {
  for (const Path& directory : posix::list_directory(spill)) {
    const std::string name = directory.filename();
    if (name.substr(0, name.rfind('_')) != stream) continue;
    for (const Path& path : posix::list_directory(directory)) {
      if (path.extension() == extension && is_locked(path))
        return std::strtoull(path.stem().c_str(), nullptr, 10);
    }
  }
  return std::nullopt;
}

bool SpillOwner::is_abandoned(const Path& path) {
  return path.extension() == extension && !is_locked(path);
}

}  // namespace jitstager::wire
