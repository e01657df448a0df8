// Runs cheap conditional code unconditionally. Left alone, LLVM sinks each load of an `&&` chain
// behind the comparison before it, and the filter loop then vectorises with masked loads or not at
// all. Only instructions that cannot fault and have no side effects are moved, so results do not
// change.
#include <llvm/ADT/PostOrderIterator.h>
#include <llvm/Analysis/ValueTracking.h>
#include <llvm/IR/CFG.h>
#include <llvm/IR/IntrinsicInst.h>
#include <llvm/Transforms/Utils/Local.h>

#include "jit/engine/optimise.hpp"

namespace jitstager::jit {
namespace {

constexpr size_t max_moved = 40;

bool is_cheap(const llvm::Instruction& instruction) {
  const bool calls_out =
      llvm::isa<llvm::CallBase>(instruction) && !llvm::isa<llvm::IntrinsicInst>(instruction);
  return !calls_out && !instruction.isIntDivRem() &&
         llvm::isSafeToSpeculativelyExecute(&instruction);
}

}  // namespace

bool flatten_conditions(llvm::Function& function) {
  bool moved = false;
  for (llvm::BasicBlock* block : llvm::post_order(&function)) {
    llvm::BasicBlock* before = block->getSinglePredecessor();
    if (before == nullptr || block->size() == 1 || block->size() > max_moved ||
        !std::all_of(block->begin(), std::prev(block->end()), is_cheap)) {
      continue;
    }
    llvm::hoistAllInstructionsInto(before, before->getTerminator(), block);
    moved = true;
  }
  return moved;
}

}  // namespace jitstager::jit
