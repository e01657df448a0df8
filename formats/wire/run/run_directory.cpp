#include "formats/wire/run/run_directory.hpp"

#include <fmt/format.h>
#include <sys/stat.h>
#include <unistd.h>
#include <xxhash.h>

#include <algorithm>
#include <charconv>

#include "formats/posix/error.hpp"
#include "formats/wire/run/spill_owner.hpp"

namespace jitstager::wire {
namespace {

/// Splits a name such as "atoms_000012.h5" into "atoms" and 12.
std::optional<std::pair<std::string, uint64_t>> numbered(const Path& path, const char* extension) {
  const std::string stem = path.stem().string();
  const size_t split = stem.rfind('_');
  if (path.extension() != extension || split == std::string::npos) return std::nullopt;
  uint64_t number = 0;
  std::from_chars(stem.data() + split + 1, stem.data() + stem.size(), number);
  if (stem.substr(split + 1) != fmt::format("{:06}", number)) return std::nullopt;
  return std::pair(stem.substr(0, split), number);
}

}  // namespace

Path RunDirectory::step_file(const std::string& stream, uint64_t step) const {
  return root_ / fmt::format("{}_{:06}.h5", stream, step);
}

Path RunDirectory::unfinished_step_file(const std::string& stream, uint64_t step) const {
  return live() / fmt::format("{}_{:06}.part", stream, step);
}

ByStep<Path> RunDirectory::step_files() const {
  ByStep<Path> files;
  for (const Path& path : posix::list_directory(root_)) {
    if (const auto name = numbered(path, ".h5")) files[name->first][name->second] = path;
  }
  return files;
}

Path RunDirectory::own_spill_directory(const Path& shared) const {
  return std::filesystem::absolute(shared) /
         fmt::format("jitstager-{:016x}", XXH3_64bits(root_.c_str(), root_.native().size()));
}

void RunDirectory::write_contact(const Contact& contact) const {
  const std::string bytes = encode(contact);
  posix::publish_file(this->contact(), {bytes}, posix::Durability::visible, 0600);
}

std::optional<Contact> RunDirectory::read_contact() const {
  struct stat status{};
  if (!posix::exists_now(contact()) || ::stat(contact().c_str(), &status) != 0) return std::nullopt;
  try {
    // The contact file leads to code that will be run, so refuse one that another user could have
    // written.
    if ((status.st_mode & (S_IWGRP | S_IWOTH)) != 0 ||
        (status.st_uid != ::geteuid() && ::geteuid() != 0)) {
      throw Error("it must belong to you and be writable by you alone");
    }
    return decode_contact(posix::read_file(contact(), 64 << 20));
  } catch (const Error& error) {
    if (::access(contact().c_str(), F_OK) != 0) return std::nullopt;  // The run has just ended.
    throw Error(
        fmt::format("cannot use the contact file {}: {}", contact().string(), error.what()));
  }
}

void RunDirectory::remove_contact() const { ::unlink(contact().c_str()); }

Path spill_file(const Path& spill, const std::string& stream, uint32_t rank, uint64_t step,
                uint64_t tap) {
  return spill / fmt::format("{}_{:06}.rank/step_{:06}{}.frame", stream, rank, step,
                             tap != 0 ? fmt::format(".{:016x}", tap) : "");
}

std::multimap<uint64_t, Path> spill_files_of(const Path& spill, const std::string& stream,
                                             uint32_t rank) {
  std::multimap<uint64_t, Path> files;
  for (const Path& path : posix::list_directory(spill_file(spill, stream, rank, 0).parent_path())) {
    if (path.extension() != ".frame") continue;
    const std::string name = path.filename();
    if (const auto step = numbered(name.substr(0, name.find('.')), ""))
      files.emplace(step->second, path);
  }
  return files;
}

ByStep<std::multimap<uint32_t, Path>> spill_files(const Path& spill) {
  ByStep<std::multimap<uint32_t, Path>> files;
  for (const Path& directory : posix::list_directory(spill)) {
    const auto name = numbered(directory, ".rank");
    if (!name) continue;
    const auto rank = static_cast<uint32_t>(name->second);
    for (const auto& [step, path] : spill_files_of(spill, name->first, rank)) {
      files[name->first][step].emplace(rank, path);
    }
  }
  return files;
}

std::vector<Path> displaced_spill_files(const Path& spill) {
  std::vector<Path> files;
  for (const Path& directory : posix::list_directory(spill)) {
    if (!numbered(directory, ".rank")) continue;
    for (const Path& path : posix::list_directory(directory)) {
      if (path.extension() == ".displaced") files.push_back(path);
    }
  }
  return files;
}

void tidy_spill_directory(const Path& spill) {
  for (const Path& directory : posix::list_directory(spill)) {
    if (!numbered(directory, ".rank")) continue;
    const std::vector<Path> paths = posix::list_directory(directory);
    if (std::ranges::any_of(paths, SpillOwner::is_live)) continue;
    for (const Path& path : paths) {
      if (path.extension() == ".part" || SpillOwner::is_owner_file(path)) ::unlink(path.c_str());
    }
    ::rmdir(directory.c_str());
  }
  ::rmdir(spill.c_str());
}

}  // namespace jitstager::wire
