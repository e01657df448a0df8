// Bounds the stack, starts every local at zero, even one that a `goto` skips, and moves locals
// whose address is never taken into registers, where they need no checks.
#include <llvm/IR/Dominators.h>
#include <llvm/Transforms/Utils/BasicBlockUtils.h>
#include <llvm/Transforms/Utils/PromoteMemToReg.h>

#include "jit/sandbox/passes.hpp"

namespace jitstager::jit {
namespace {

/// For all role functions together. Simulations may call the tap from a thread with a 2 MiB stack.
constexpr uint64_t max_frame_bytes = 256 * 1024;

}  // namespace

void prepare_stack_frames(const Sandbox& sandbox) {
  uint64_t bytes = 0;
  for (llvm::Function* entry : sandbox.entries()) {
    llvm::EliminateUnreachableBlocks(*entry);
    llvm::IRBuilder<> builder(&*entry->getEntryBlock().getFirstNonPHIOrDbgOrAlloca());
    std::vector<llvm::AllocaInst*> scalars;
    for (llvm::Instruction* instruction : Sandbox::instructions(*entry)) {
      auto* local = llvm::dyn_cast<llvm::AllocaInst>(instruction);
      if (local == nullptr) continue;
      local->moveBefore(entry->getEntryBlock(), entry->getEntryBlock().begin());
      llvm::Type* type = local->getAllocatedType();
      const uint64_t size = sandbox.module.getDataLayout().getTypeAllocSize(type);
      if (!type->isAggregateType() && llvm::isAllocaPromotable(local)) {
        builder.CreateStore(llvm::Constant::getNullValue(type), local);
        scalars.push_back(local);
        continue;
      }
      builder.CreateMemSet(local, builder.getInt8(0), size, llvm::Align(1));
      bytes += std::min(std::max(size, local->getAlign().value()), max_frame_bytes + 1);
    }
    if (bytes > max_frame_bytes) {
      return sandbox.refuse(*entry, "the stack frame is too large: local arrays may take " +
                                        std::to_string(max_frame_bytes / 1024) + " KiB in all");
    }
    llvm::DominatorTree dominators(*entry);
    llvm::PromoteMemToReg(scalars, dominators);
  }
}

}  // namespace jitstager::jit
