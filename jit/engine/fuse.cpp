#include <llvm/IR/Dominators.h>
#include <llvm/IR/IRBuilder.h>
#include <llvm/IR/InstIterator.h>
#include <llvm/IR/Module.h>
#include <llvm/IR/ReplaceConstant.h>
#include <llvm/Linker/Linker.h>
#include <llvm/Transforms/Utils/Cloning.h>
#include <llvm/Transforms/Utils/PromoteMemToReg.h>

#include "jit/engine/optimise.hpp"
#include "jit/source/kernel_writer.hpp"

namespace jitstager::jit {
namespace {

/// Inlines callees before their callers, because LLVM applies a `restrict` parameter only to the
/// accesses that are in the function's own body when it is inlined.
bool inline_everything(llvm::Function& function) {
  std::vector<llvm::CallBase*> calls;
  for (llvm::Instruction& instruction : llvm::instructions(function)) {
    if (auto* call = llvm::dyn_cast<llvm::CallBase>(&instruction)) calls.push_back(call);
  }
  for (llvm::CallBase* call : calls) {
    llvm::Function* callee = call->getCalledFunction();
    const bool types_differ =
        callee == nullptr && llvm::isa<llvm::Function>(call->getCalledOperand());
    if (types_differ) return false;
    if (callee == nullptr || callee->isDeclaration()) continue;
    llvm::InlineFunctionInfo info;
    if (!inline_everything(*callee) || !llvm::InlineFunction(*call, info).isSuccess()) return false;
  }
  // Clang keeps each parameter in a stack slot, which would hide it from the inliner too.
  std::vector<llvm::AllocaInst*> slots;
  for (llvm::Instruction& instruction : function.getEntryBlock()) {
    auto* slot = llvm::dyn_cast<llvm::AllocaInst>(&instruction);
    if (slot != nullptr && llvm::isAllocaPromotable(slot)) slots.push_back(slot);
  }
  llvm::DominatorTree dominators(function);
  llvm::PromoteMemToReg(slots, dominators);
  return true;
}

void make_local(llvm::GlobalVariable& global, llvm::Function& kernel) {
  global.removeDeadConstantUsers();
  llvm::convertUsersOfConstantsToInstructions({&global});
  llvm::IRBuilder<> builder(&kernel.getEntryBlock().front());
  llvm::Type* type = global.getValueType();
  llvm::AllocaInst* local = builder.CreateAlloca(type, nullptr, global.getName());
  local->setAlignment(std::max(local->getAlign(), global.getAlign().valueOrOne()));
  builder.SetInsertPoint(&*kernel.getEntryBlock().getFirstNonPHIOrDbgOrAlloca());
  builder.CreateMemSet(local, builder.getInt8(0),
                       kernel.getDataLayout().getTypeAllocSize(type).getFixedValue(),
                       local->getAlign());
  global.replaceAllUsesWith(local);
  global.eraseFromParent();
}

}  // namespace

llvm::Function* fuse(llvm::Module& kernel, std::unique_ptr<llvm::Module> snippet) {
  if (llvm::Linker::linkModules(kernel, std::move(snippet))) return nullptr;
  llvm::Function* entry = kernel.getFunction(kernel_symbol);
  if (!inline_everything(*entry)) return nullptr;
  for (llvm::Function& function : kernel) {
    if (&function != entry && !function.isDeclaration()) function.deleteBody();
  }
  for (llvm::GlobalVariable& global : llvm::make_early_inc_range(kernel.globals())) {
    if (!global.isConstant()) make_local(global, *entry);
  }
  // Clang's attributes name the generic CPU; the target machine's is the one we want.
  entry->setAttributes({});
  entry->setDoesNotThrow();
  entry->addFnAttr("probe-stack", "inline-asm");
  return entry;
}

}  // namespace jitstager::jit
