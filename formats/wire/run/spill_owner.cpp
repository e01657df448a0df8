#include "formats/wire/run/spill_owner.hpp"

#include <fcntl.h>
#include <fmt/format.h>
#include <unistd.h>

#include "formats/posix/file_lock.hpp"

namespace jitstager::wire {

SpillOwner::SpillOwner(const Path& rank_directory, uint64_t first_step, uint64_t tap)
    : path_(rank_directory / fmt::format("{}.{:016x}.owner", first_step, tap)),
      file_(path_, O_RDWR | O_CREAT) {
  try_lock(file_, posix::LockKind::exclusive);
}

SpillOwner::~SpillOwner() {
  ::unlink(path_.c_str());
  ::rmdir(path_.parent_path().c_str());
}

std::map<uint64_t, uint64_t> SpillOwner::live_taps(const Path& spill, const std::string& stream) {
  std::map<uint64_t, uint64_t> first_steps;
  for (const Path& directory : posix::list_directory(spill)) {
    const std::string name = directory.filename();
    if (name.substr(0, name.rfind('_')) != stream) continue;
    for (const Path& path : posix::list_directory(directory)) {
      if (!is_live(path)) continue;
      const std::string numbers = path.stem();
      first_steps[std::strtoull(numbers.c_str() + numbers.find('.') + 1, nullptr, 16)] =
          std::strtoull(numbers.c_str(), nullptr, 10);
    }
  }
  return first_steps;
}

std::optional<uint64_t> SpillOwner::find(const Path& spill, const std::string& stream) {
  std::optional<uint64_t> latest;
  for (const auto& [tap, first_step] : live_taps(spill, stream))
    latest = std::max(latest.value_or(0), first_step);
  return latest;
}

bool SpillOwner::is_owner_file(const Path& path) { return path.extension() == ".owner"; }

bool SpillOwner::is_live(const Path& path) {
  return is_owner_file(path) && (posix::is_locked(path) || posix::is_flocked(path));
}

}  // namespace jitstager::wire
