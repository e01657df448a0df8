// Fuses a kernel and its sandboxed snippet into one function, and optimises that.
#pragma once

#include <memory>

namespace llvm {
class Function;
class Module;
class TargetMachine;
}  // namespace llvm

namespace jitstager::jit {

/// fuse.cpp: links the snippet into the kernel, inlines all of it and makes the shared globals
/// local. Returns the one function that is left, or null if the two do not fit together.
llvm::Function* fuse(llvm::Module& kernel, std::unique_ptr<llvm::Module> snippet);

/// flatten.cpp: runs cheap conditional code unconditionally, so that `a && b` becomes `a & b`.
/// Returns whether anything moved.
bool flatten_conditions(llvm::Function& function);

/// Brings one of a snippet's functions into a plain form, with its locals as values.
void simplify(llvm::Function& function, llvm::TargetMachine& target);

void optimise(llvm::Function& kernel, llvm::TargetMachine& target);

}  // namespace jitstager::jit
