// Gives every integer operation a result: shift counts are masked, the one overflowing division
// wraps, and division by zero faults. Clang's flags see to wrapping and to saturating casts.
#include <llvm/IR/IntrinsicInst.h>

#include "jit/sandbox/passes.hpp"

namespace jitstager::jit {
namespace {

using llvm::ConstantInt;
using llvm::Instruction;

void mask_shift(Instruction& shift) {
  llvm::IRBuilder<> builder(&shift);
  const unsigned bits = shift.getType()->getIntegerBitWidth();
  shift.setOperand(
      1, builder.CreateURem(shift.getOperand(1), ConstantInt::get(shift.getType(), bits)));
}

void guard_division(const Sandbox& sandbox, Instruction& division) {
  llvm::Type* type = division.getType();
  llvm::Value* divisor = division.getOperand(1);
  sandbox.raise_if(llvm::IRBuilder<>(&division).CreateIsNull(divisor), division,
                   wire::FaultKind::division);
  if (division.getOpcode() == Instruction::UDiv || division.getOpcode() == Instruction::URem)
    return;
  // x / -1 is -x / 1 and x % -1 is -x % 1, and neither of those can overflow.
  llvm::IRBuilder<> builder(&division);
  llvm::Value* by_minus_one = builder.CreateICmpEQ(divisor, ConstantInt::getSigned(type, -1));
  llvm::Value* dividend = division.getOperand(0);
  division.setOperand(0, builder.CreateSelect(by_minus_one, builder.CreateNeg(dividend), dividend));
  division.setOperand(1, builder.CreateSelect(by_minus_one, ConstantInt::get(type, 1), divisor));
}

}  // namespace

void define_arithmetic(const Sandbox& sandbox) {
  for (Instruction* instruction : sandbox.instructions()) {
    // Clang folds a constant such as INT_MIN / -1 to a value that means "anything".
    for (llvm::Use& operand : instruction->operands()) {
      if (llvm::isa<llvm::UndefValue>(operand)) {
        operand = llvm::Constant::getNullValue(operand->getType());
      }
    }
    const auto* intrinsic = llvm::dyn_cast<llvm::IntrinsicInst>(instruction);
    const auto id = intrinsic != nullptr ? intrinsic->getIntrinsicID() : 0;
    if (instruction->isShift()) {
      mask_shift(*instruction);
    } else if (instruction->isIntDivRem()) {
      guard_division(sandbox, *instruction);
    } else if (id == llvm::Intrinsic::ctlz || id == llvm::Intrinsic::cttz) {
      instruction->setOperand(1,
                              ConstantInt::getFalse(instruction->getContext()));  // Defined at 0.
    }
  }
}

}  // namespace jitstager::jit
