#include "jit/frontend/frontend.hpp"

#include <clang/AST/ASTConsumer.h>
#include <clang/CodeGen/ModuleBuilder.h>
#include <clang/Frontend/CompilerInstance.h>
#include <clang/Frontend/FrontendAction.h>
#include <clang/Frontend/MultiplexConsumer.h>
#include <llvm/IR/Module.h>
#include <llvm/Support/VirtualFileSystem.h>

#include "jit/frontend/inspection.hpp"
#include "jit/llvm_versions.hpp"
#include "jit/source/prelude.hpp"

namespace jitstager::jit {
namespace {

constexpr const char* main_file = "/snippet.c";
constexpr const char* prelude_file = "/prelude/prelude.h";

/// The prelude already holds what these would declare. `check --header` writes record.h.
constexpr std::array standard_headers = {
    "assert.h", "float.h", "inttypes.h", "limits.h", "math.h",   "stdbool.h", "stddef.h",
    "stdint.h", "stdio.h", "stdlib.h",   "string.h", "tgmath.h", "time.h",    "record.h"};

constexpr std::array shared_flags = {"-xc",
                                     "-std=c23",
                                     "-fgnu-keywords",
                                     "-fgnu89-inline",
                                     "-nostdsysteminc",
                                     "-nobuiltininc",
                                     "-fno-builtin",
                                     "-ffp-contract=off",
                                     "-relaxed-aliasing",
                                     "-disable-llvm-passes",
                                     "-fno-spell-checking",
                                     "-ferror-limit",
                                     "10"};

constexpr std::array snippet_flags = {"-O0",
                                      "-disable-O0-optnone",
                                      "-include",
                                      prelude_file,
                                      "-isystem",
                                      "/include",
                                      "-debug-info-kind=line-tables-only",
                                      "-fwrapv",
                                      "-fno-finite-loops",
                                      "-fno-strict-float-cast-overflow",
                                      "-ftrivial-auto-var-init=zero",
                                      "-fno-delete-null-pointer-checks",
                                      "-fstrict-flex-arrays=3",
                                      "-disable-pragma-debug-crash",
                                      "-Wno-duplicate-decl-specifier",
                                      "-Wno-parentheses",
                                      "-Wno-invalid-utf8",
                                      "-Werror=date-time",
                                      "-Werror=string-compare",
                                      "-Werror=pointer-integer-compare",
                                      "-Werror=incompatible-pointer-types",
                                      "-Wno-incompatible-pointer-types-discards-qualifiers"};

// Only Clang knows the extent of an array inside a struct, and it would fold a division by a
// constant zero away. Its traps become faults in sandbox/traps.cpp.
constexpr std::array checking_flags = {"-fsanitize=array-bounds,integer-divide-by-zero",
                                       "-fsanitize-trap=array-bounds,integer-divide-by-zero"};

class TranslateAction : public clang::ASTFrontendAction {
 public:
  TranslateAction(llvm::LLVMContext& llvm, const SnippetContext* snippet)
      : llvm_(llvm), snippet_(snippet) {}

  std::unique_ptr<llvm::Module> take_module() { return std::move(module_); }

 private:
  std::unique_ptr<clang::ASTConsumer> CreateASTConsumer(clang::CompilerInstance& clang,
                                                        llvm::StringRef /*file*/) override {
    std::vector<std::unique_ptr<clang::ASTConsumer>> consumers;
    std::unique_ptr<clang::CodeGenerator> generator(clang::CreateLLVMCodeGen(
        clang.getDiagnostics(), "kernel", &clang.getVirtualFileSystem(),
        clang.getHeaderSearchOpts(), clang.getPreprocessorOpts(), clang.getCodeGenOpts(), llvm_));
    generator_ = generator.get();
    if (snippet_ != nullptr) {
      refuse_directives(clang.getPreprocessor());
      consumers.push_back(make_inspector(*snippet_, *generator_));
    }
    consumers.push_back(std::move(generator));
    return std::make_unique<clang::MultiplexConsumer>(std::move(consumers));
  }

  void EndSourceFileAction() override {
    if (generator_ != nullptr) module_ = std::unique_ptr<llvm::Module>(generator_->ReleaseModule());
  }

  llvm::LLVMContext& llvm_;
  const SnippetContext* snippet_;
  clang::CodeGenerator* generator_ = nullptr;
  std::unique_ptr<llvm::Module> module_;
};

/// The only files that Clang can see.
class Files {
 public:
  void add(const std::string& path, const std::string& text) {
    system_->addFile(path, 0, llvm::MemoryBuffer::getMemBufferCopy(text));
  }
  const auto& system() const { return system_; }

 private:
  llvm::IntrusiveRefCntPtr<llvm::vfs::InMemoryFileSystem> system_ =
      llvm::makeIntrusiveRefCnt<llvm::vfs::InMemoryFileSystem>();
};

std::unique_ptr<llvm::Module> translate(TranslateAction& action, const std::string& triple,
                                        std::vector<const char*> flags, const Files& files,
                                        clang::DiagnosticConsumer& diagnostics) {
  flags.insert(flags.begin(), shared_flags.begin(), shared_flags.end());
  flags.insert(flags.end(), {"-triple", triple.c_str(), main_file});
  clang::CompilerInstance clang;
  create_diagnostics(clang, files.system(), diagnostics);
  if (!clang::CompilerInvocation::CreateFromArgs(clang.getInvocation(), flags,
                                                 clang.getDiagnostics())) {
    return nullptr;
  }
  // This is done again, now that the warning flags are known.
  create_diagnostics(clang, files.system(), diagnostics);
  clang.getDiagnosticOpts().ShowCarets = false;  // Or Clang prints its count of errors.
  create_file_manager(clang, files.system());
  return clang.ExecuteAction(action) ? action.take_module() : nullptr;
}

}  // namespace

std::unique_ptr<llvm::Module> translate_snippet(llvm::LLVMContext& llvm, const std::string& triple,
                                                const SnippetContext& context) {
  Files files;
  files.add(main_file, context.report.snippet().c());
  files.add(prelude_file, write_prelude(context.model, context.vocabulary));
  for (const char* header : standard_headers) files.add(std::string("/include/") + header, "");
  std::vector<const char*> flags(snippet_flags.begin(), snippet_flags.end());
  flags.insert(flags.end(), checking_flags.begin(), checking_flags.end());
  TranslateAction action(llvm, &context);
  auto module = translate(action, triple, flags, files, *make_diagnostics(context));
  if (!module && !context.report.failed()) context.report.error({}, "Clang produced no code");
  return context.report.failed() ? nullptr : std::move(module);
}

std::unique_ptr<llvm::Module> translate_kernel(llvm::LLVMContext& llvm, const std::string& triple,
                                               const std::string& c, std::string& errors) {
  Files files;
  files.add(main_file, c);
  llvm::raw_string_ostream stream(errors);
  PlainDiagnostics diagnostics(stream);
  TranslateAction action(llvm, nullptr);
  return translate(action, triple, {"-O2", "-w"}, files, diagnostics.printer);
}

}  // namespace jitstager::jit
