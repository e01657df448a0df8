// Inlines every helper into the role functions. A pointer then never leaves the function that holds
// its object, and a fault is a plain return.
#include <llvm/Transforms/Utils/Cloning.h>

#include "jit/sandbox/passes.hpp"

namespace jitstager::jit {
namespace {

void inline_into(const Sandbox& sandbox, llvm::Function& entry) {
  std::vector<llvm::CallBase*> calls;
  for (llvm::Instruction* instruction : Sandbox::instructions(entry)) {
    if (auto* call = llvm::dyn_cast<llvm::CallBase>(instruction)) calls.push_back(call);
  }
  while (!calls.empty()) {
    llvm::CallBase* call = calls.back();
    calls.pop_back();
    if (call->getCalledFunction()->isDeclaration()) continue;
    llvm::InlineFunctionInfo info;
    // Without lifetime markers, a pointer to a helper's local stays harmless after it returns.
    const auto result = llvm::InlineFunction(*call, info, false, nullptr, false);
    if (!result.isSuccess()) return sandbox.refuse(*call, result.getFailureReason());
    llvm::append_range(calls, info.InlinedCallSites);
  }
}

}  // namespace

void inline_helpers(const Sandbox& sandbox) {
  // The inliner folds loads from constants, and would fold one that is out of bounds to poison.
  // seal_module makes them constant again.
  for (llvm::GlobalVariable& global : sandbox.module.globals()) global.setConstant(false);
  const std::vector<llvm::Function*> entries = sandbox.entries();
  for (llvm::Function* entry : entries) inline_into(sandbox, *entry);
  for (llvm::Function& function : sandbox.module) {
    if (!llvm::is_contained(entries, &function)) function.deleteBody();
  }
}

}  // namespace jitstager::jit
