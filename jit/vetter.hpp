// Compiles in a capped child process, so that a snippet which crashes or exhausts Clang is refused
// and harms nobody. vet_main.cpp is the child.
#pragma once

#include <memory>
#include <mutex>

#include "formats/posix/process.hpp"
#include "jit/plan.hpp"

namespace jitstager::jit {

constexpr int vet_seconds = 10;
constexpr uint64_t vet_bytes = uint64_t{1} << 30;
constexpr size_t max_vet_message = 256 << 20;

class Vetter {
 public:
  /// Starts the child. Do so before MPI or a fabric is opened: a later fork can abort the job.
  Vetter();

  /// Thread-safe. The result is also left in the host's object cache, where taps find it.
  Compilation compile(const KernelPlan& plan);

 private:
  std::mutex mutex_;
  posix::File socket_;
  std::unique_ptr<posix::Child> child_;
};

}  // namespace jitstager::jit
