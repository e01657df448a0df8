#include "smarttap/transport/memory_file.hpp"

#include <fcntl.h>
#include <fmt/format.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <unistd.h>

#include "formats/posix/error.hpp"
#include "smarttap/transport/channel.hpp"

namespace jitstager::transport {

MemoryFile::MemoryFile() {
  // Growing past `ulimit -f` would raise SIGXFSZ in the simulation.
  if (rlimit limit{}; ::getrlimit(RLIMIT_FSIZE, &limit) != 0 || limit.rlim_cur != RLIM_INFINITY) {
    throw Error("the size of files is limited");
  }
  const std::string name = fmt::format("smarttap-{:016x}", random_id());
  file_ = posix::File(::memfd_create(name.c_str(), MFD_CLOEXEC), name);
  // The file is sparse, and offsets are never used twice.
  if (::ftruncate(file_.descriptor(), off_t{1} << 62) != 0) throw_errno("cannot size " + name);
}

std::string MemoryFile::path() const {
  return fmt::format("/proc/{}/fd/{}", ::getpid(), file_.descriptor());
}

uint64_t MemoryFile::extend(size_t size) { return end_.fetch_add(posix::round_up(size, 1 << 16)); }

void MemoryFile::discard(uint64_t offset, size_t size) const {
  ::fallocate(file_.descriptor(), FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE,
              static_cast<off_t>(offset), static_cast<off_t>(posix::round_up(size, 1 << 16)));
}

std::optional<posix::File> MemoryFile::open(const std::string& path, const std::string& name) {
  std::error_code absent;
  if (std::filesystem::read_symlink(path, absent) != "/memfd:" + name + " (deleted)") return {};
  const int descriptor = ::open(path.c_str(), O_RDONLY | O_CLOEXEC);
  if (descriptor < 0) return std::nullopt;
  return posix::File(descriptor, name);
}

}  // namespace jitstager::transport
