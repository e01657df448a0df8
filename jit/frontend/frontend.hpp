// From C to unoptimised LLVM IR, with Clang in this process and no file on disk.
#pragma once

#include <memory>
#include <string>

#include "jit/frontend/report.hpp"
#include "jit/source/prelude.hpp"
#include "jit/source/roles.hpp"

namespace llvm {
class LLVMContext;
class Module;
}  // namespace llvm

namespace jitstager::jit {

struct SnippetContext {
  const RecordModel& model;
  bool columns_are_guessed;
  Vocabulary vocabulary;
  Report& report;
  Roles& roles;  ///< Filled in as the snippet is read.
};

/// Returns null, with the reasons in the report, if the snippet is refused.
std::unique_ptr<llvm::Module> translate_snippet(llvm::LLVMContext& llvm, const std::string& triple,
                                                const SnippetContext& context);

/// For C that we wrote. Returns null, with the reasons in `errors`, if that has a mistake.
std::unique_ptr<llvm::Module> translate_kernel(llvm::LLVMContext& llvm, const std::string& triple,
                                               const std::string& c, std::string& errors);

}  // namespace jitstager::jit
