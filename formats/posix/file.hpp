// Owners of descriptors and mappings, and whole-file operations that throw on failure.
#pragma once

#include <sys/types.h>

#include <cstdint>
#include <filesystem>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

namespace jitstager {
using Path = std::filesystem::path;
}

namespace jitstager::posix {

/// An open descriptor, with the name that its error messages use.
class File {
 public:
  File() = default;
  /// Takes over the result of a call such as socket(); throws with errno if that is negative.
  File(int descriptor, std::string name);
  /// Opens with open(2) flags. The descriptor is not inherited by programs we start.
  File(const Path& path, int flags, mode_t mode = 0666);
  File(File&& other) noexcept { *this = std::move(other); }
  File& operator=(File&& other) noexcept;
  ~File();

  explicit operator bool() const { return descriptor_ >= 0; }
  int descriptor() const { return descriptor_; }
  const std::string& name() const { return name_; }
  uint64_t size() const;

  /// Reads what is there, up to `size` bytes; 0 means the end.
  size_t read_some(char* into, size_t size) const;
  /// Reads to the end, or until `limit` bytes have been read.
  std::string read_all(size_t limit = SIZE_MAX) const;
  /// Throws if the file ends first.
  void read_at(uint64_t offset, char* into, size_t size) const;
  void write(std::string_view bytes) const;
  void write_at(uint64_t offset, std::string_view bytes) const;
  /// Writes the pieces one after the other, with as few system calls as it can.
  void write_all_at(uint64_t offset, const std::vector<std::string_view>& pieces) const;
  void sync() const;

 private:
  int descriptor_ = -1;
  std::string name_;
};

/// Mapped memory.
class Mapping {
 public:
  Mapping() = default;
  /// Maps part of a file, shared. `offset` is a multiple of the page size.
  Mapping(const File& file, uint64_t offset, size_t size, bool writable);
  /// Private zeroed memory that takes no room until it is touched.
  explicit Mapping(size_t size);
  /// Maps part of a file. What is written to it stays in this process.
  static Mapping private_view(const File& file, uint64_t offset, size_t size);
  Mapping(Mapping&& other) noexcept { *this = std::move(other); }
  Mapping& operator=(Mapping&& other) noexcept;
  ~Mapping();

  char* data() const { return data_; }
  size_t size() const { return size_; }
  std::string_view bytes() const { return {data_, size_}; }

 private:
  char* data_ = nullptr;
  size_t size_ = 0;
};

/// Returns zeroed memory that the system can write out to an unnamed file in `directory`. The room
/// is claimed now, so a full disk is an Error here and never a SIGBUS later.
Mapping map_scratch(const Path& directory, size_t size);

/// If descriptor 0, 1 or 2 is closed, fills its place with one on which reads and writes fail just
/// as before. Otherwise the next file that we open would take it, and receive what is printed.
void reserve_standard_descriptors();

std::string read_file(const Path& path, size_t limit = SIZE_MAX);

enum class Durability { visible, synced };

/// Writes `pieces` under a temporary name and renames that to `path`, so that readers see all of
/// the file or none of it.
void publish_file(const Path& path, const std::vector<std::string_view>& pieces,
                  Durability durability, mode_t mode = 0666);

/// Renames a synced file and syncs the directory, after which the new name survives a crash.
void rename_durably(const Path& from, const Path& to);

/// Whether a file exists, even if another host has only just made it. NFS remembers that a name was
/// absent, for up to a minute, until its directory is opened again.
bool exists_now(const Path& path);

/// Returns a directory's entries in no order, or none if it does not exist.
std::vector<Path> list_directory(const Path& directory);

/// Has the system map these pages in one call. Returns false, with `errno`, if there is no room.
bool map_for_writing(void* first_page, size_t size);
/// The same for reading, for any range of a mapping. It is only a hint.
void map_for_reading(char* first, size_t size);

constexpr size_t huge_page_size = 2 << 20;
/// Asks for huge pages, which Linux does not give a memory file by default, for the start of a
/// mapping whose offset is a multiple of their size. It is only a hint.
void ask_for_huge_pages(char* start, size_t size);

constexpr uint64_t round_up(uint64_t value, uint64_t unit) {
  return (value + unit - 1) / unit * unit;
}

}  // namespace jitstager::posix
