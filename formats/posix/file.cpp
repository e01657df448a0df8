#include "formats/posix/file.hpp"

#include <fcntl.h>
#include <poll.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/uio.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <climits>
#include <system_error>

#include "formats/posix/error.hpp"
#include "formats/posix/process.hpp"

namespace jitstager {

void throw_errno(const std::string& what) {
  throw Error(what + ": " + std::generic_category().message(errno));
}

namespace posix {

File::File(int descriptor, std::string name) : descriptor_(descriptor), name_(std::move(name)) {
  if (descriptor_ < 0) throw_errno("cannot open " + name_);
}

File::File(const Path& path, int flags, mode_t mode) : name_(path.string()) {
  descriptor_ = ::open(path.c_str(), flags | O_CLOEXEC, mode);
  if (descriptor_ < 0) throw_errno("cannot open " + name_);
}

File& File::operator=(File&& other) noexcept {
  std::swap(descriptor_, other.descriptor_);
  std::swap(name_, other.name_);
  return *this;
}

File::~File() {
  if (descriptor_ >= 0) ::close(descriptor_);
}

uint64_t File::size() const {
  struct stat status{};
  if (::fstat(descriptor_, &status) != 0) throw_errno("cannot inspect " + name_);
  return status.st_size;
}

size_t File::read_some(char* into, size_t size) const {
  const ssize_t count = TEMP_FAILURE_RETRY(::read(descriptor_, into, size));
  if (count < 0) throw_errno("cannot read " + name_);
  return count;
}

std::string File::read_all(size_t limit) const {
  std::string bytes;
  std::array<char, 16384> piece{};
  while (const size_t count =
             read_some(piece.data(), std::min(piece.size(), limit - bytes.size()))) {
    bytes.append(piece.data(), count);
  }
  return bytes;
}

void File::read_at(uint64_t offset, char* into, size_t size) const {
  for (size_t done = 0; done < size;) {
    const ssize_t count = TEMP_FAILURE_RETRY(
        ::pread(descriptor_, into + done, size - done, static_cast<off_t>(offset + done)));
    if (count < 0) throw_errno("cannot read " + name_);
    if (count == 0) throw Error(name_ + " is cut short");
    done += count;
  }
}

void File::write(std::string_view bytes) const {
  while (!bytes.empty()) {
    const ssize_t count = TEMP_FAILURE_RETRY(::write(descriptor_, bytes.data(), bytes.size()));
    if (count < 0) throw_errno("cannot write " + name_);
    bytes.remove_prefix(count);
  }
}

void File::write_at(uint64_t offset, std::string_view bytes) const {
  while (!bytes.empty()) {
    const ssize_t count = TEMP_FAILURE_RETRY(
        ::pwrite(descriptor_, bytes.data(), bytes.size(), static_cast<off_t>(offset)));
    if (count < 0) throw_errno("cannot write " + name_);
    bytes.remove_prefix(count);
    offset += count;
  }
}

void File::write_all_at(uint64_t offset, const std::vector<std::string_view>& pieces) const {
  std::vector<iovec> left;
  for (const std::string_view piece : pieces) {
    if (!piece.empty()) left.push_back({const_cast<char*>(piece.data()), piece.size()});
  }
  for (size_t first = 0; first < left.size();) {
    const int given = static_cast<int>(std::min<size_t>(left.size() - first, IOV_MAX));
    const ssize_t count =
        TEMP_FAILURE_RETRY(::pwritev(descriptor_, &left[first], given, static_cast<off_t>(offset)));
    if (count < 0) throw_errno("cannot write " + name_);
    offset += count;
    for (size_t written = count; written > 0;) {
      iovec& piece = left[first];
      const size_t part = std::min(written, piece.iov_len);
      piece = {static_cast<char*>(piece.iov_base) + part, piece.iov_len - part};
      written -= part;
      if (piece.iov_len == 0) ++first;
    }
  }
}

void File::sync() const {
  if (::fsync(descriptor_) != 0) throw_errno("cannot sync " + name_);
}

namespace {

char* map(size_t size, int protection, int flags, int descriptor, uint64_t offset) {
  if (size == 0) return nullptr;
  void* data = ::mmap(nullptr, size, protection, flags, descriptor, static_cast<off_t>(offset));
  if (data == MAP_FAILED) throw_errno("cannot map " + std::to_string(size) + " bytes of memory");
  return static_cast<char*>(data);
}

/// A file's huge pages are mapped whole only at addresses that are aligned as their offsets are.
char* map_file(size_t size, int protection, int flags, const File& file, uint64_t offset) {
  if (size < huge_page_size) return map(size, protection, flags, file.descriptor(), offset);
  const size_t length = round_up(size, ::sysconf(_SC_PAGESIZE));
  char* room = map(length + huge_page_size, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  const size_t before = (offset - reinterpret_cast<uintptr_t>(room)) % huge_page_size;
  if (::mmap(room + before, size, protection, flags | MAP_FIXED, file.descriptor(),
             static_cast<off_t>(offset)) == MAP_FAILED) {
    ::munmap(room, length + huge_page_size);
    throw_errno("cannot map " + file.name());
  }
  if (before > 0) ::munmap(room, before);
  ::munmap(room + before + length, huge_page_size - before);
  return room + before;
}

}  // namespace

Mapping::Mapping(const File& file, uint64_t offset, size_t size, bool writable)
    : data_(map_file(size, PROT_READ | (writable ? PROT_WRITE : 0), MAP_SHARED, file, offset)),
      size_(size) {}

Mapping::Mapping(size_t size)
    : data_(map(size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0)),
      size_(size) {}

Mapping Mapping::private_view(const File& file, uint64_t offset, size_t size) {
  Mapping view;
  view.data_ = map_file(size, PROT_READ | PROT_WRITE, MAP_PRIVATE, file, offset);
  view.size_ = size;
  return view;
}

Mapping& Mapping::operator=(Mapping&& other) noexcept {
  std::swap(data_, other.data_);
  std::swap(size_, other.size_);
  return *this;
}

Mapping::~Mapping() {
  if (data_ != nullptr) ::munmap(data_, size_);
}

Mapping map_scratch(const Path& directory, size_t size) {
  std::string name = directory / "scratch-XXXXXX";
  const File file(::mkostemp(name.data(), O_CLOEXEC), "a scratch file in " + directory.string());
  ::unlink(name.c_str());
  errno = ::posix_fallocate(file.descriptor(), 0, static_cast<off_t>(size));
  if (errno != 0) throw_errno("cannot make room in " + file.name());
  return {file, 0, size, true};
}

void reserve_standard_descriptors() {
  std::array<pollfd, 3> standard{{{STDIN_FILENO}, {STDOUT_FILENO}, {STDERR_FILENO}}};
  if (::poll(standard.data(), standard.size(), 0) <= 0) return;
  for (const pollfd& one : standard) {
    if ((one.revents & POLLNVAL) == 0) continue;
    const int opened =
        ::open("/dev/null", (one.fd == STDIN_FILENO ? O_WRONLY : O_RDONLY) | O_CLOEXEC);
    if (opened > STDERR_FILENO) ::close(opened);  // Another thread has filled the place meanwhile.
  }
}

std::string read_file(const Path& path, size_t limit) {
  return File(path, O_RDONLY).read_all(limit);
}

void publish_file(const Path& path, const std::vector<std::string_view>& pieces,
                  Durability durability, mode_t mode) {
  const Path temporary = path.string() + "." + std::to_string(thread_id()) + ".part";
  try {
    std::filesystem::remove(temporary);
    const File file(temporary, O_WRONLY | O_CREAT | O_EXCL, mode);
    for (const std::string_view piece : pieces) file.write(piece);
    if (durability == Durability::synced) {
      file.sync();
      rename_durably(temporary, path);
    } else {
      std::filesystem::rename(temporary, path);
    }
  } catch (...) {
    ::unlink(temporary.c_str());
    throw;
  }
}

void rename_durably(const Path& from, const Path& to) {
  if (::rename(from.c_str(), to.c_str()) != 0) throw_errno("cannot create " + to.string());
  File(std::filesystem::absolute(to).parent_path(), O_RDONLY | O_DIRECTORY).sync();
}

bool exists_now(const Path& path) {
  if (::access(path.c_str(), F_OK) == 0) return true;
  const Path directory = path.parent_path();
  if (directory.empty() || directory == path || !exists_now(directory)) return false;
  const int descriptor = ::open(directory.c_str(), O_RDONLY | O_DIRECTORY | O_CLOEXEC);
  if (descriptor >= 0) ::close(descriptor);
  return ::access(path.c_str(), F_OK) == 0;
}

std::vector<Path> list_directory(const Path& directory) {
  std::vector<Path> entries;
  if (!std::filesystem::is_directory(directory)) return entries;
  for (const auto& entry : std::filesystem::directory_iterator(directory)) {
    entries.push_back(entry.path());
  }
  return entries;
}

bool map_for_writing(void* first_page, size_t size) {
  // This is MADV_POPULATE_WRITE. Linux before 5.14 lacks it, and maps each page on its first use.
  constexpr int populate_write = 23;
  return ::madvise(first_page, size, populate_write) == 0 || errno == EINVAL;
}

void map_for_reading(char* first, size_t size) {
  constexpr int populate_read = 22;  // MADV_POPULATE_READ, which Linux before 5.14 lacks.
  const size_t in_page = reinterpret_cast<uintptr_t>(first) % ::sysconf(_SC_PAGESIZE);
  ::madvise(first - in_page, in_page + size, populate_read);
}

void ask_for_huge_pages(char* start, size_t size) {
  size -= size % huge_page_size;
  // Linux makes a huge page only of a range that has a small one already.
  for (size_t at = 0; at < size; at += huge_page_size) map_for_writing(start + at, 1);
  constexpr int collapse = 25;  // MADV_COLLAPSE, which Linux before 6.1 lacks.
  if (size > 0) ::madvise(start, size, collapse);
}

}  // namespace posix
}  // namespace jitstager
