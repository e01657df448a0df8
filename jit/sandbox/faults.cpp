// Makes each call of __js_raise record its line and kind, and return zero from the role function.
#include <llvm/IR/DebugInfoMetadata.h>
#include <llvm/Transforms/Utils/BasicBlockUtils.h>

#include "jit/sandbox/passes.hpp"

namespace jitstager::jit {

void lower_faults(const Sandbox& sandbox) {
  llvm::Function* raise = sandbox.module.getFunction("__js_raise");
  while (raise != nullptr && !raise->use_empty()) {
    auto* call = llvm::cast<llvm::CallInst>(raise->user_back());
    llvm::Function* entry = call->getFunction();
    // Newer Clangs put a check in a made-up function without lines, inlined where the check is.
    const llvm::DILocation* place = call->getDebugLoc().get();
    while (place != nullptr && place->getLine() == 0 &&
           place->getScope()->getSubprogram()->isArtificial())
      place = place->getInlinedAt();
    unsigned line = place != nullptr ? place->getLine() : 0;
    if (line == 0 && entry->getSubprogram() != nullptr) line = entry->getSubprogram()->getLine();

    llvm::BasicBlock* block = call->getParent();
    block->splitBasicBlock(call);  // What follows the call becomes unreachable.
    block->getTerminator()->eraseFromParent();
    llvm::IRBuilder<> builder(block);
    builder.CreateStore(builder.CreateOr(call->getArgOperand(0), (line & 0x7fffff) << 8),
                        sandbox.module.getOrInsertGlobal("__js_fault", builder.getInt32Ty()));
    llvm::Type* result = entry->getReturnType();
    builder.CreateRet(result->isVoidTy() ? nullptr : llvm::Constant::getNullValue(result));
    call->eraseFromParent();
  }
  for (llvm::Function* entry : sandbox.entries()) llvm::EliminateUnreachableBlocks(*entry);
}

}  // namespace jitstager::jit
