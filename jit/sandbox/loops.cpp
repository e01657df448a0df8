// Counts the rounds of all loops in a call of a role function. Every cycle, even one made with
// `goto`, has a back edge, and the count is taken on the source's own loops, so it is the same on
// every CPU. Now and then the kernel is asked whether the budget or the time is used up.
#include <llvm/Analysis/CFG.h>
#include <llvm/Transforms/Utils/BasicBlockUtils.h>

#include "jit/sandbox/passes.hpp"
#include "jit/source/kernel_writer.hpp"

namespace jitstager::jit {
namespace {

void count_round(const Sandbox& sandbox, llvm::Instruction& jump, llvm::Value* counter) {
  llvm::IRBuilder<> builder(&jump);
  llvm::Value* rounds =
      builder.CreateAdd(builder.CreateLoad(builder.getInt64Ty(), counter), builder.getInt64(1));
  builder.CreateStore(rounds, counter);
  // The checks are timed so that one falls on the first round past the budget. The optimiser can
  // prove that a short loop reaches none, and removes them.
  llvm::Value* due = builder.CreateICmpEQ(builder.CreateAnd(rounds, loop_report_period - 1),
                                          builder.getInt64((loop_budget + 1) % loop_report_period));
  llvm::Instruction* report = llvm::SplitBlockAndInsertIfThen(due, &jump, false);
  builder.SetInsertPoint(report);
  const auto must_stop = sandbox.module.getOrInsertFunction("__js_must_stop", builder.getInt1Ty(),
                                                            builder.getInt64Ty());
  sandbox.raise_if(builder.CreateCall(must_stop, rounds), *report, wire::FaultKind::runaway);
}

}  // namespace

void count_loops(const Sandbox& sandbox) {
  for (llvm::Function* entry : sandbox.entries()) {
    llvm::SmallVector<std::pair<const llvm::BasicBlock*, const llvm::BasicBlock*>> back_edges;
    llvm::FindFunctionBackedges(*entry, back_edges);
    if (back_edges.empty()) continue;
    sandbox.roles.has_loops = true;
    llvm::IRBuilder<> builder(&entry->getEntryBlock().front());
    llvm::Value* counter = builder.CreateAlloca(builder.getInt64Ty());
    builder.SetInsertPoint(entry->getEntryBlock().getTerminator());
    builder.CreateStore(builder.getInt64(0), counter);

    std::vector<llvm::Instruction*> jumps;
    for (const auto& [from, to] : back_edges) {
      auto* latch = const_cast<llvm::BasicBlock*>(from);
      llvm::Instruction* jump = latch->getTerminator();
      if (jump->getNumSuccessors() > 1) {
        const unsigned edge = llvm::GetSuccessorNumber(from, to);
        jump = llvm::SplitKnownCriticalEdge(jump, edge)->getTerminator();
      }
      jumps.push_back(jump);
    }
    for (llvm::Instruction* jump : jumps) count_round(sandbox, *jump, counter);
  }
}

}  // namespace jitstager::jit
