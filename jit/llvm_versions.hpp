// All that differs between the releases of LLVM and Clang that we build with, 19 to 22.
#pragma once

#include <clang/Frontend/CompilerInstance.h>
#include <clang/Frontend/TextDiagnosticPrinter.h>
#include <llvm/Config/llvm-config.h>
#include <llvm/ExecutionEngine/Orc/Core.h>
#include <llvm/IR/Intrinsics.h>
#include <llvm/MC/MCSubtargetInfo.h>
#include <llvm/MC/TargetRegistry.h>
#include <llvm/Support/VirtualFileSystem.h>
#if LLVM_VERSION_MAJOR >= 20
#include <llvm/ExecutionEngine/Orc/AbsoluteSymbols.h>
#endif
#if LLVM_VERSION_MAJOR >= 21
#include <llvm/ExecutionEngine/Orc/SelfExecutorProcessControl.h>
#endif

namespace jitstager::jit {

/// What `lookupTarget` and `createTargetMachine` take for a triple.
#if LLVM_VERSION_MAJOR >= 21
using TargetTriple = llvm::Triple;
#else
using TargetTriple = std::string;
#endif

inline std::unique_ptr<llvm::MCSubtargetInfo> subtarget_info(const llvm::Target& target,
                                                             const std::string& triple) {
#if LLVM_VERSION_MAJOR >= 22
  auto* info = target.createMCSubtargetInfo(llvm::Triple(triple), "", "");
#else
  auto* info = target.createMCSubtargetInfo(triple, "", "");
#endif
  return std::unique_ptr<llvm::MCSubtargetInfo>(info);
}

inline llvm::Function* declare_intrinsic(llvm::Module& module, llvm::Intrinsic::ID id,
                                         llvm::ArrayRef<llvm::Type*> types) {
#if LLVM_VERSION_MAJOR >= 20
  return llvm::Intrinsic::getOrInsertDeclaration(&module, id, types);
#else
  return llvm::Intrinsic::getDeclaration(&module, id, types);
#endif
}

/// Sends Clang's diagnostics to `consumer`, under the warning flags that it knows so far.
inline void create_diagnostics(clang::CompilerInstance& clang,
                               const llvm::IntrusiveRefCntPtr<llvm::vfs::FileSystem>& files,
                               clang::DiagnosticConsumer& consumer) {
#if LLVM_VERSION_MAJOR >= 22
  clang.setVirtualFileSystem(files);
  clang.createDiagnostics(&consumer, false);
#elif LLVM_VERSION_MAJOR >= 20
  clang.createDiagnostics(*files, &consumer, false);
#else
  static_cast<void>(files);
  clang.createDiagnostics(&consumer, false);
#endif
}

/// Makes `files` all that Clang can read.
inline void create_file_manager(clang::CompilerInstance& clang,
                                const llvm::IntrusiveRefCntPtr<llvm::vfs::FileSystem>& files) {
#if LLVM_VERSION_MAJOR >= 22
  clang.setVirtualFileSystem(files);
  clang.createFileManager();
#else
  clang.createFileManager(files);
#endif
}

/// Clang's own printer of diagnostics, with the default options.
struct PlainDiagnostics {
#if LLVM_VERSION_MAJOR >= 21
  explicit PlainDiagnostics(llvm::raw_ostream& stream) : printer(stream, options) {}
  clang::DiagnosticOptions options;
#else
  explicit PlainDiagnostics(llvm::raw_ostream& stream)
      : printer(stream, new clang::DiagnosticOptions) {}
#endif
  clang::TextDiagnosticPrinter printer;
};

}  // namespace jitstager::jit
