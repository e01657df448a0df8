// Refuses recursion, and helpers that would multiply beyond reason when all are inlined.
#include <map>

#include "jit/sandbox/passes.hpp"

namespace jitstager::jit {
namespace {

constexpr uint64_t max_inlined_instructions = 500'000;

class InlinedSizes {
 public:
  explicit InlinedSizes(const Sandbox& sandbox) : sandbox_(sandbox) {}

  uint64_t of(llvm::Function& function) {
    if (const auto known = sizes_.find(&function); known != sizes_.end()) return *known->second;
    sizes_[&function] = std::nullopt;  // Marks it as being on the current path.
    uint64_t size = 0;
    for (const llvm::Instruction* instruction : Sandbox::instructions(function)) {
      size = std::min(size + 1, max_inlined_instructions + 1);
      const auto* call = llvm::dyn_cast<llvm::CallInst>(instruction);
      if (call == nullptr) continue;
      llvm::Function& callee = *call->getCalledFunction();
      if (const auto known = sizes_.find(&callee); known != sizes_.end() && !known->second) {
        sandbox_.refuse(*call, "recursion is not allowed, and this call leads back to '" +
                                   callee.getName().str() + "'; write a loop");
      } else {
        size += of(callee);
      }
    }
    sizes_[&function] = size;
    return size;
  }

 private:
  const Sandbox& sandbox_;
  std::map<const llvm::Function*, std::optional<uint64_t>> sizes_;
};

}  // namespace

void check_call_graph(const Sandbox& sandbox) {
  InlinedSizes sizes(sandbox);
  for (llvm::Function& function : sandbox.module) {
    if (sizes.of(function) > max_inlined_instructions) {
      return sandbox.refuse(
          function, "'" + function.getName().str() + "' is too large once its helpers are inlined");
    }
  }
}

}  // namespace jitstager::jit
