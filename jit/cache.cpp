#include "jit/cache.hpp"

#include <fcntl.h>
#include <fmt/format.h>
#include <sys/stat.h>
#include <unistd.h>
#include <xxhash.h>

#include <algorithm>
#include <cstdlib>

#include "formats/posix/clock.hpp"
#include "formats/posix/error.hpp"
#include "formats/posix/file_lock.hpp"
#include "jit/provider.hpp"

namespace jitstager::jit {
namespace {

constexpr size_t digest_size = 32;

std::string digest(std::string_view bytes) {
  const XXH128_hash_t hash = XXH3_128bits(bytes.data(), bytes.size());
  return fmt::format("{:016x}{:016x}", hash.high64, hash.low64);
}

/// The checksum covers the file's name too, so an entry that was renamed is compiled again.
std::string checksum(const Path& path, std::string_view body) {
  return digest(path.filename().string() + digest(body));
}

std::optional<Compilation> read_entry(const Path& path) {
  try {
    const std::string bytes = posix::read_file(path);
    const std::string_view body = std::string_view(bytes).substr(digest_size);
    if (!bytes.starts_with(checksum(path, body))) return std::nullopt;
    ::utimensat(AT_FDCWD, path.c_str(), nullptr, 0);  // Eviction goes by last use.
    return decode_compilation(body);
  } catch (const std::exception&) {
    return std::nullopt;
  }
}

/// Locks the file. It goes on without the lock after 5 seconds, in case the holder is frozen, and
/// at once on a file system that has no locks.
posix::File lock(const Path& path) {
  const int descriptor = ::open(path.c_str(), O_RDWR | O_CREAT | O_CLOEXEC, 0600);
  if (descriptor < 0) return {};
  posix::File file(descriptor, path.string());
  const double deadline = posix::steady_time() + 5;
  while (try_lock(file, posix::LockKind::exclusive) == posix::LockResult::held_by_another &&
         posix::steady_time() < deadline) {
    ::usleep(2000);
  }
  return file;
}

}  // namespace

Path ObjectCache::default_directory() {
  if (const char* chosen = std::getenv("JITSTAGER_CACHE")) return chosen;
  std::error_code ignored;
  return std::filesystem::temp_directory_path(ignored) /
         fmt::format("jitstager-cache-{}", ::geteuid());
}

bool ObjectCache::is_private() const {
  ::mkdir(directory_.c_str(), 0700);
  struct stat status{};
  return ::lstat(directory_.c_str(), &status) == 0 && S_ISDIR(status.st_mode) &&
         status.st_uid == ::geteuid() && (status.st_mode & (S_IWGRP | S_IWOTH)) == 0;
}

Compilation ObjectCache::get(const std::string& key,
                             const std::function<Compilation()>& compile) const {
  if (!is_private()) return compile();
  const std::string name = digest(key);
  const Path path = directory_ / (name + ".kernel");
  if (auto entry = read_entry(path)) return *entry;
  // Keys share sixteen lock files, which therefore never need removing.
  const posix::File held = lock(directory_ / (name.substr(0, 1) + ".lock"));
  if (auto entry = read_entry(path)) return *entry;

  Compilation compilation = compile();
  if (!compilation.is_final()) return compilation;
  const std::string body = encode(compilation);
  try {
    posix::publish_file(path, {checksum(path, body), body}, posix::Durability::visible, 0600);
    evict();
  } catch (const std::exception&) {  // NOLINT(bugprone-empty-catch): the next rank compiles again
  }
  return compilation;
}

void ObjectCache::evict() const {
  struct Entry {
    std::filesystem::file_time_type used;
    uint64_t size;
    Path path;
  };
  std::vector<Entry> entries;
  for (const Path& path : posix::list_directory(directory_)) {
    std::error_code gone;
    const Entry entry{std::filesystem::last_write_time(path, gone),
                      std::filesystem::file_size(path, gone), path};
    if (!gone && path.extension() == ".kernel") entries.push_back(entry);
  }
  std::ranges::sort(entries, std::greater{}, &Entry::used);
  uint64_t bytes = 0;
  for (size_t i = 0; i < entries.size(); ++i) {
    bytes += entries[i].size;
    if (i >= max_entries || bytes > max_bytes) ::unlink(entries[i].path.c_str());
  }
}

Compilation compile_cached(const KernelPlan& plan) {
  return ObjectCache().get(provider().fingerprint() + identity(plan),
                           [&plan] { return provider().compile(plan); });
}

}  // namespace jitstager::jit
