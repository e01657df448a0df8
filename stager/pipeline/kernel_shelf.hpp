// The compilations and kernels that this process has used lately. It never runs Clang itself.
#pragma once

#include <list>
#include <memory>
#include <mutex>

#include "jit/kernel.hpp"
#include "jit/vetter.hpp"

namespace jitstager::stager {

/// Thread-safe. It starts a Vetter, so make it before MPI or a fabric is opened.
class KernelShelf {
 public:
  std::shared_ptr<const jit::Compilation> compile(const jit::KernelPlan& plan);
  /// For a plan that compiles.
  std::shared_ptr<const jit::Kernel> kernel(const jit::KernelPlan& plan);

 private:
  struct Entry {
    std::string identity;
    jit::Compilation compilation;
    std::once_flag linked;
    std::unique_ptr<jit::Kernel> kernel;
  };

  std::shared_ptr<Entry> entry_for(const jit::KernelPlan& plan);

  jit::Vetter vetter_;
  std::mutex mutex_;
  std::list<std::shared_ptr<Entry>> entries_;  ///< The most recently used first.
};

}  // namespace jitstager::stager
