// Removes everything by which the snippet promises the optimiser something: `restrict`, `const`
// functions, alignment, in-bounds pointers, no overflow. A broken promise is undefined behaviour.
#include <llvm/IR/IntrinsicInst.h>

#include "jit/sandbox/passes.hpp"

namespace jitstager::jit {
namespace {

/// Keeps the attributes that say how arguments are passed.
llvm::AttributeList calling_convention_of(llvm::AttributeList all, unsigned parameters,
                                          llvm::LLVMContext& context) {
  using llvm::Attribute;
  const auto filter = [&context](llvm::AttributeSet given) {
    llvm::AttrBuilder kept(context);
    for (const auto kind :
         {Attribute::ByVal, Attribute::StructRet, Attribute::ZExt, Attribute::SExt}) {
      if (given.hasAttribute(kind)) kept.addAttribute(given.getAttribute(kind));
    }
    return llvm::AttributeSet::get(context, kept);
  };
  std::vector<llvm::AttributeSet> arguments(parameters);
  for (unsigned i = 0; i < parameters; ++i) arguments[i] = filter(all.getParamAttrs(i));
  return llvm::AttributeList::get(context, {}, filter(all.getRetAttrs()), arguments);
}

}  // namespace

void drop_promises(const Sandbox& sandbox) {
  llvm::LLVMContext& context = sandbox.module.getContext();
  for (const char* list : {"llvm.used", "llvm.compiler.used", "llvm.global.annotations"}) {
    if (auto* global = sandbox.module.getNamedGlobal(list)) global->eraseFromParent();
  }
  for (llvm::Function& function : sandbox.module) {
    function.removeDeadConstantUsers();
    if (function.isIntrinsic()) continue;
    function.setAttributes(
        calling_convention_of(function.getAttributes(), function.arg_size(), context));
  }
  for (llvm::Instruction* instruction : sandbox.instructions()) {
    instruction->dropPoisonGeneratingFlags();
    instruction->dropUnknownNonDebugMetadata();
    if (auto* load = llvm::dyn_cast<llvm::LoadInst>(instruction)) {
      load->setVolatile(false);
      load->setAlignment(llvm::Align(1));
    } else if (auto* store = llvm::dyn_cast<llvm::StoreInst>(instruction)) {
      store->setVolatile(false);
      store->setAlignment(llvm::Align(1));
    } else if (auto* call = llvm::dyn_cast<llvm::CallBase>(instruction)) {
      call->setAttributes(calling_convention_of(call->getAttributes(), call->arg_size(), context));
      if (auto* memory = llvm::dyn_cast<llvm::MemIntrinsic>(call)) {
        memory->setVolatile(llvm::ConstantInt::getFalse(context));
      }
    }
  }
}

}  // namespace jitstager::jit
