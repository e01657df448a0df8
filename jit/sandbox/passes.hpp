// The sandbox's passes, one file each. sandbox.cpp gives their order.
#pragma once

#include <llvm/IR/IRBuilder.h>
#include <llvm/IR/Module.h>

#include <vector>

#include "jit/sandbox/sandbox.hpp"

namespace jitstager::jit {

/// What every pass works on.
struct Sandbox {
  llvm::Module& module;
  Roles& roles;
  Report& report;

  /// The functions that the kernel calls.
  std::vector<llvm::Function*> entries() const;
  /// A snapshot, so that a pass may change the function while it walks.
  static std::vector<llvm::Instruction*> instructions(llvm::Function& function);
  std::vector<llvm::Instruction*> instructions() const;

  void refuse(const llvm::Instruction& where, const std::string& why) const;
  void refuse(const llvm::Function& where, const std::string& why) const;

  /// Inserts a call of __js_raise, which lower_faults later turns into a return with a fault.
  void raise_before(llvm::Instruction& where, wire::FaultKind kind) const;
  void raise_if(llvm::Value* condition, llvm::Instruction& where, wire::FaultKind kind) const;
};

void drop_promises(const Sandbox& sandbox);
void check_vocabulary(const Sandbox& sandbox);
void check_call_graph(const Sandbox& sandbox);
void define_arithmetic(const Sandbox& sandbox);
void convert_traps(const Sandbox& sandbox);
void inline_helpers(const Sandbox& sandbox);
void prepare_stack_frames(const Sandbox& sandbox);
void check_bounds(const Sandbox& sandbox);
void count_loops(const Sandbox& sandbox);
void lower_faults(const Sandbox& sandbox);
void seal_module(const Sandbox& sandbox);

}  // namespace jitstager::jit
