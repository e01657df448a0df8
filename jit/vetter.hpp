// Compiles in a capped child process, so that a snippet which crashes or exhausts Clang is refused
// and harms nobody. vet_main.cpp is the child.
#pragma once

#include <memory>
#include <mutex>

#include "formats/posix/error.hpp"
#include "formats/posix/process.hpp"
#include "jit/plan.hpp"

namespace jitstager::jit {

/// The CPU time that a new snippet may take to compile. A busy or stalled host does not use it up.
constexpr int vet_seconds = 10;
constexpr uint64_t vet_bytes = uint64_t{1} << 30;
constexpr size_t max_vet_message = 256 << 20;

/// The compiler could not do its work. That says nothing about the snippet, so it must never decide
/// what a step holds: the step waits in spill files instead.
class CompilerFailure : public Error {
 public:
  using Error::Error;
};

class Vetter {
 public:
  /// Starts the child, which then loads the compiler while the caller does other things.
  Vetter();

  /// Thread-safe. The result is also left in the host's object cache, where taps find it.
  ///
  /// A child that stalls, is killed or answers another question is replaced and asked again. If
  /// that keeps happening this throws CompilerFailure.
  Compilation compile(const KernelPlan& plan, int cpu_seconds = vet_seconds);

 private:
  void start();
  Compilation ask(const KernelPlan& plan, int cpu_seconds, double longest_stall);

  std::mutex mutex_;
  posix::File socket_;
  std::unique_ptr<posix::Child> child_;
};

}  // namespace jitstager::jit
