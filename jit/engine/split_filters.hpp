// Splits a snippet's FILTERs into the tests that `&&` or `||` join, so that a specialized kernel
// can run them in another order, and a costly one only on the records that the others leave
// undecided.
#pragma once

#include "jit/source/roles.hpp"
#include "jit/source/snippet_text.hpp"

namespace llvm {
class Module;
class TargetMachine;
}  // namespace llvm

namespace jitstager::jit {

/// Adds a function for each test to the sandboxed module, and lists them in `roles.tests`. It finds
/// none if all the filters' work is cheap, or if some of it may not be run on every record, as a
/// loop, a table's index or an integer division may not. It also sets `roles.packs_fields`.
void split_filters(llvm::Module& module, llvm::TargetMachine& target, const SnippetText& text,
                   Roles& roles);

}  // namespace jitstager::jit
