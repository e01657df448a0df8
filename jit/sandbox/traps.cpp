// Turns each way of stopping the program into a fault: the traps of Clang's own checks,
// __builtin_trap and `unreachable`.
#include <llvm/IR/IntrinsicInst.h>

#include "jit/sandbox/passes.hpp"

namespace jitstager::jit {
namespace {

/// The argument of llvm.ubsantrap for a division: SanitizerHandler::DivremOverflow in Clang's
/// CodeGenFunction.h. The only other check that is switched on is for array bounds.
constexpr uint64_t division_check = 3;

}  // namespace

void convert_traps(const Sandbox& sandbox) {
  using enum wire::FaultKind;
  for (llvm::Instruction* instruction : sandbox.instructions()) {
    // After an earlier fault in the same block this one is dead, and is dropped with the rest.
    if (llvm::isa<llvm::UnreachableInst>(instruction))
      sandbox.raise_before(*instruction, unreachable);
    auto* trap = llvm::dyn_cast<llvm::IntrinsicInst>(instruction);
    if (trap == nullptr) continue;
    if (trap->getIntrinsicID() == llvm::Intrinsic::ubsantrap) {
      const uint64_t check = llvm::cast<llvm::ConstantInt>(trap->getArgOperand(0))->getZExtValue();
      sandbox.raise_before(*trap, check == division_check ? division : bounds);
      trap->eraseFromParent();
    } else if (trap->getIntrinsicID() == llvm::Intrinsic::trap) {
      sandbox.raise_before(*trap, unreachable);
      trap->eraseFromParent();
    }
  }
}

}  // namespace jitstager::jit
