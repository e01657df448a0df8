// The boundary of the module that links Clang and LLVM. Programs load it on first use, so that a
// simulation which never compiles pays nothing, and its symbols stay private to it.
#pragma once

#include <memory>
#include <string>

#include "jit/plan.hpp"

struct KernelCall;

namespace jitstager::jit {

/// Linked machine code, which is unloaded with this object.
class Code {
 public:
  virtual ~Code() = default;
  /// May run on several threads at once.
  virtual void call(KernelCall& call) const = 0;
};

/// The compiler and linker. All its functions are thread-safe.
class Provider {
 public:
  /// A snippet can crash or exhaust Clang, so pass only plans that a Vetter has survived.
  virtual Compilation compile(const KernelPlan& plan) const = 0;
  virtual std::unique_ptr<Code> link(const std::string& object) const = 0;
  /// What object code depends on apart from its plan: the CPU, LLVM and this module's build.
  virtual std::string fingerprint() const = 0;

 protected:
  ~Provider() = default;
};

/// Loads the module if need be. Throws Error if it cannot be loaded.
const Provider& provider();

}  // namespace jitstager::jit
