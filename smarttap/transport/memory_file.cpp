#include "smarttap/transport/memory_file.hpp"

#include <fcntl.h>
#include <fmt/format.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <unistd.h>

#include "formats/posix/file_lock.hpp"
#include "smarttap/transport/channel.hpp"

namespace jitstager::transport {

std::shared_ptr<MemoryFile> MemoryFile::try_to_make() {
  // Growing past `ulimit -f` would raise SIGXFSZ in the simulation.
  if (rlimit limit{}; ::getrlimit(RLIMIT_FSIZE, &limit) != 0 || limit.rlim_cur != RLIM_INFINITY)
    return nullptr;
  const std::string name = fmt::format("smarttap-{:016x}", random_id());
  const int descriptor = ::memfd_create(name.c_str(), MFD_CLOEXEC);
  if (descriptor < 0) return nullptr;
  posix::File file(descriptor, name);
  // The file is sparse, and offsets are never used twice.
  if (::ftruncate(descriptor, off_t{1} << 62) != 0) return nullptr;
  return std::make_shared<MemoryFile>(std::move(file));
}

std::string MemoryFile::path() const {
  return fmt::format("/proc/{}/fd/{}", ::getpid(), file_.descriptor());
}

uint64_t MemoryFile::extend(size_t size) {
  return end_.fetch_add(posix::round_up(size, posix::huge_page_size));
}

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

BufferMemory::BufferMemory(std::shared_ptr<MemoryFile> shared_file, uint64_t size)
    : file(std::move(shared_file)),
      file_offset(file ? file->extend(size) : 0),
      mapping(file ? posix::Mapping(file->file(), file_offset, size, true) : posix::Mapping(size)) {
}

BufferMemory::~BufferMemory() {
  if (file && !is_abandoned && !is_mapped_elsewhere()) file->discard(file_offset, mapping.size());
}

bool BufferMemory::is_mapped_elsewhere() const {
  return file && posix::is_locked(file->file(), file_offset);
}

}  // namespace jitstager::transport
