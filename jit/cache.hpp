// Compilations kept on the host's disk, so that all its ranks together compile a kernel once.
#pragma once

#include <functional>
#include <string>

#include "formats/posix/file.hpp"
#include "jit/plan.hpp"

namespace jitstager::jit {

class ObjectCache {
 public:
  static constexpr size_t max_entries = 256;
  static constexpr uint64_t max_bytes = 64 << 20;

  /// $JITSTAGER_CACHE, or else a directory of this user's in the temporary directory.
  static Path default_directory();

  explicit ObjectCache(Path directory = default_directory()) : directory_(std::move(directory)) {}

  /// Returns the entry for `key`, calling `compile` if there is none. Other processes that want it
  /// wait meanwhile. Entries are code that we will run, so a directory that anyone else could write
  /// is not used. If the cache cannot be used, this just calls `compile`.
  Compilation get(const std::string& key, const std::function<Compilation()>& compile) const;

  /// Creates the directory if need be, and returns whether only this user can write in it.
  bool is_private() const;

 private:
  void evict() const;

  Path directory_;
};

/// Compiles in this process, through the default cache.
Compilation compile_cached(const KernelPlan& plan);

}  // namespace jitstager::jit
