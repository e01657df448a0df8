// Admits only the instructions, callees and globals that the later passes know how to make safe.
#include <llvm/IR/IntrinsicInst.h>

#include "jit/sandbox/passes.hpp"
#include "jit/source/maths.hpp"

namespace jitstager::jit {
namespace {

constexpr uint64_t max_constant_bytes = 16 << 20;

bool is_known_intrinsic(llvm::Intrinsic::ID id) {
  namespace intrinsic = llvm::Intrinsic;
  return llvm::is_contained(
      std::initializer_list<intrinsic::ID>{
          intrinsic::memcpy,     intrinsic::memmove,    intrinsic::memset,     intrinsic::sqrt,
          intrinsic::fabs,       intrinsic::floor,      intrinsic::ceil,       intrinsic::trunc,
          intrinsic::round,      intrinsic::rint,       intrinsic::fma,        intrinsic::copysign,
          intrinsic::is_fpclass, intrinsic::fptosi_sat, intrinsic::fptoui_sat, intrinsic::ctpop,
          intrinsic::ctlz,       intrinsic::cttz,       intrinsic::bswap,      intrinsic::fshl,
          intrinsic::fshr,       intrinsic::trap,       intrinsic::ubsantrap},
      id);
}

bool is_known_type(const llvm::Type* type) {
  if (type->isAggregateType()) return llvm::all_of(type->subtypes(), is_known_type);
  // x86-64 passes a struct of two floats as a vector.
  if (type->isVectorTy()) return type->getScalarType()->isFloatTy();
  return type->isVoidTy() || type->isFloatTy() || type->isDoubleTy() ||
         (type->isIntegerTy() && type->getIntegerBitWidth() <= 128) ||
         (type->isPointerTy() && type->getPointerAddressSpace() == 0);
}

bool is_known_instruction(const llvm::Instruction& instruction) {
  using namespace llvm;
  return !instruction.isAtomic() && is_known_type(instruction.getType()) &&
         !isa<IntToPtrInst, AddrSpaceCastInst>(instruction) &&
         isa<BinaryOperator, UnaryOperator, CastInst, CmpInst, AllocaInst, LoadInst, StoreInst,
             GetElementPtrInst, PHINode, SelectInst, CallInst, BranchInst, SwitchInst, ReturnInst,
             UnreachableInst, ExtractValueInst, InsertValueInst>(instruction);
}

void check_call(const Sandbox& sandbox, const llvm::CallInst& call) {
  const llvm::Function* callee = call.getCalledFunction();
  if (callee == nullptr)
    return sandbox.refuse(call, "assembly and function pointers are not allowed");
  const llvm::StringRef name = callee->getName();
  // The front end lets only the prelude spell names with __js.
  if (!callee->isDeclaration() || is_known_intrinsic(callee->getIntrinsicID()) ||
      find_maths_function(name) != nullptr || name.starts_with("__js_")) {
    return;
  }
  sandbox.refuse(call,
                 (callee->isIntrinsic() ? "this builtin" : "'" + name.str() + "'") +
                     " is not available: a snippet may call only functions that it defines and the "
                     "listed maths functions");
}

void check_globals(const Sandbox& sandbox) {
  const llvm::Module& module = sandbox.module;
  if (!module.getModuleInlineAsm().empty() || !module.alias_empty() || !module.ifunc_empty()) {
    sandbox.report.error({}, "assembly and aliases are not allowed");
  }
  uint64_t bytes = 0;
  for (const llvm::GlobalVariable& global : module.globals()) {
    if (global.getName() == "step") continue;
    if (global.isDeclaration() || global.isThreadLocal() || global.hasAppendingLinkage()) {
      sandbox.report.error({}, "the global '" + global.getName().str() + "' is not allowed");
      continue;
    }
    bytes += module.getDataLayout().getTypeAllocSize(global.getValueType());
  }
  if (bytes > max_constant_bytes) {
    sandbox.report.error({}, "the snippet's constant tables exceed the limit of " +
                                 std::to_string(max_constant_bytes >> 20) + " MiB");
  }
  for (const llvm::Function& function : module) {
    if (function.hasAddressTaken()) sandbox.refuse(function, "function pointers are not allowed");
  }
}

}  // namespace

void check_vocabulary(const Sandbox& sandbox) {
  check_globals(sandbox);
  for (const llvm::Instruction* instruction : sandbox.instructions()) {
    const auto* local = llvm::dyn_cast<llvm::AllocaInst>(instruction);
    if (local != nullptr && (!local->isStaticAlloca() || local->isArrayAllocation())) {
      sandbox.refuse(*instruction,
                     "the stack frame must have a constant size, so alloca is not "
                     "allowed; use an array");
    } else if (!is_known_instruction(*instruction)) {
      sandbox.refuse(*instruction, std::string("this operation (") + instruction->getOpcodeName() +
                                       ") is not allowed in a snippet");
    } else if (const auto* call = llvm::dyn_cast<llvm::CallInst>(instruction)) {
      check_call(sandbox, *call);
    }
  }
}

}  // namespace jitstager::jit
