#include "formats/posix/file_lock.hpp"

#include <fcntl.h>
#include <sys/file.h>

#include <cerrno>

namespace jitstager::posix {
namespace {

struct flock lock_on(uint64_t byte, LockKind kind) {
  struct flock lock{};
  lock.l_type = kind == LockKind::shared ? F_RDLCK : F_WRLCK;
  lock.l_whence = SEEK_SET;
  lock.l_start = static_cast<off_t>(byte);
  lock.l_len = 1;
  return lock;
}

File open_if_there(const Path& path) {
  const int descriptor = ::open(path.c_str(), O_RDONLY | O_CLOEXEC);
  return descriptor < 0 ? File() : File(descriptor, path.string());
}

}  // namespace

LockResult try_lock(const File& file, LockKind kind, uint64_t byte) {
  struct flock lock = lock_on(byte, kind);
  if (::fcntl(file.descriptor(), F_OFD_SETLK, &lock) == 0) return LockResult::taken;
  return errno == EAGAIN || errno == EACCES ? LockResult::held_by_another : LockResult::unsupported;
}

bool is_locked(const File& file, uint64_t byte) {
  struct flock lock = lock_on(byte, LockKind::exclusive);
  return ::fcntl(file.descriptor(), F_OFD_GETLK, &lock) == 0 && lock.l_type != F_UNLCK;
}

bool is_locked(const Path& path, uint64_t byte) {
  const File file = open_if_there(path);
  return file && is_locked(file, byte);
}

bool is_flocked(const Path& path) {
  const File file = open_if_there(path);
  return file && ::flock(file.descriptor(), LOCK_SH | LOCK_NB) != 0 && errno == EWOULDBLOCK;
}

}  // namespace jitstager::posix
