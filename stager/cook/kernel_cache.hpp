// The compilations and kernels that this process has used lately. It never runs Clang itself.
#pragma once

#include <list>
#include <memory>
#include <mutex>

#include "jit/kernel.hpp"
#include "jit/vetter.hpp"

namespace jitstager::stager {

/// Thread-safe. Its functions throw jit::CompilerFailure if the compiler itself fails.
class KernelCache {
 public:
  /// `cpu_seconds` is what compile() and kernel() allow a compilation.
  explicit KernelCache(int cpu_seconds = 600) : cpu_seconds_(cpu_seconds) {}

  /// Compiles a snippet that can still be refused. It must compile within jit::vet_seconds.
  std::shared_ptr<const jit::Compilation> vet(const jit::KernelPlan& plan);
  /// Compiles an operator that has been accepted already. Running out of time throws here, since
  /// what a step holds must not depend on how fast a host is.
  std::shared_ptr<const jit::Compilation> compile(const jit::KernelPlan& plan);
  /// Returns the linked kernel. The plan must be one that compiles.
  std::shared_ptr<const jit::Kernel> kernel(const jit::KernelPlan& plan);

 private:
  struct Entry {
    std::string identity;
    jit::Compilation compilation;
    std::once_flag linked;
    std::unique_ptr<jit::Kernel> kernel;
  };

  std::shared_ptr<Entry> entry_for(const jit::KernelPlan& plan, int cpu_seconds);
  std::shared_ptr<Entry> entry_in_force(const jit::KernelPlan& plan);

  const int cpu_seconds_;
  jit::Vetter vetter_;
  std::mutex mutex_;
  std::list<std::shared_ptr<Entry>> entries_;  ///< The most recently used first.
};

}  // namespace jitstager::stager
