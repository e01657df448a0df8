#include <llvm/IR/DebugInfoMetadata.h>
#include <llvm/IR/InstIterator.h>
#include <llvm/Transforms/Utils/BasicBlockUtils.h>

#include "jit/sandbox/passes.hpp"

namespace jitstager::jit {

void apply_sandbox(llvm::Module& module, Roles& roles, Report& report, bool checked) {
  const Sandbox sandbox{module, roles, report};
  for (const auto pass : {drop_promises, check_vocabulary, check_call_graph, define_arithmetic,
                          convert_traps, inline_helpers, prepare_stack_frames, check_bounds,
                          count_loops, lower_faults, seal_module}) {
    if (!checked && (pass == check_bounds || pass == count_loops)) continue;
    pass(sandbox);
    if (report.failed()) return;
  }
}

std::vector<llvm::Function*> Sandbox::entries() const {
  std::vector<llvm::Function*> functions;
  for (const RoleFunction& role : roles.functions()) {
    llvm::Function* function = module.getFunction(role.name);
    if (!llvm::is_contained(functions, function)) functions.push_back(function);
  }
  return functions;
}

std::vector<llvm::Instruction*> Sandbox::instructions(llvm::Function& function) {
  std::vector<llvm::Instruction*> all;
  for (llvm::Instruction& instruction : llvm::instructions(function)) all.push_back(&instruction);
  return all;
}

std::vector<llvm::Instruction*> Sandbox::instructions() const {
  std::vector<llvm::Instruction*> all;
  for (llvm::Function& function : module) llvm::append_range(all, instructions(function));
  return all;
}

void Sandbox::refuse(const llvm::Instruction& where, const std::string& why) const {
  const llvm::DebugLoc& place = where.getDebugLoc();
  if (!place || place.getLine() == 0) return refuse(*where.getFunction(), why);
  report.error(report.snippet().offset_of(place.getLine(), place.getCol()), why);
}

void Sandbox::refuse(const llvm::Function& where, const std::string& why) const {
  const llvm::DISubprogram* place = where.getSubprogram();
  report.error(report.snippet().offset_of(place != nullptr ? place->getLine() : 1, 1), why);
}

void Sandbox::raise_before(llvm::Instruction& where, wire::FaultKind kind) const {
  llvm::IRBuilder<> builder(&where);
  builder.CreateCall(
      module.getOrInsertFunction("__js_raise", builder.getVoidTy(), builder.getInt32Ty()),
      builder.getInt32(static_cast<uint32_t>(kind)));
}

void Sandbox::raise_if(llvm::Value* condition, llvm::Instruction& where,
                       wire::FaultKind kind) const {
  const auto* known = llvm::dyn_cast<llvm::ConstantInt>(condition);
  if (known != nullptr && known->isZero()) return;
  raise_before(*llvm::SplitBlockAndInsertIfThen(condition, &where, true), kind);
}

}  // namespace jitstager::jit
