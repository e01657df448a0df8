#include "jit/engine/target.hpp"

#include <llvm/ADT/StringExtras.h>
#include <llvm/IR/LegacyPassManager.h>
#include <llvm/IR/Module.h>
#include <llvm/MC/MCSubtargetInfo.h>
#include <llvm/MC/TargetRegistry.h>
#include <llvm/Support/TargetSelect.h>
#include <llvm/Target/TargetMachine.h>
#include <llvm/TargetParser/Host.h>

#include <mutex>
#include <set>

#include "jit/llvm_versions.hpp"

namespace jitstager::jit {
namespace {

std::string host_features() {
  std::set<std::string> sorted;
  for (const auto& feature : llvm::sys::getHostCPUFeatures()) {
    sorted.insert((feature.second ? "+" : "-") + feature.first().str());
  }
  return llvm::join(sorted, ",");
}

}  // namespace

std::string describe_host() {
  return llvm::sys::getProcessTriple() + " " + llvm::sys::getHostCPUName().str() + " " +
         host_features();
}

std::unique_ptr<llvm::TargetMachine> make_target(const std::string& cpu, std::string& error) {
  static std::once_flag registered;
  std::call_once(registered, [] {
    llvm::InitializeAllTargetInfos();
    llvm::InitializeAllTargets();
    llvm::InitializeAllTargetMCs();
    llvm::InitializeAllAsmPrinters();
  });
  const size_t colon = cpu.find(':');
  const std::string triple =
      colon == std::string::npos ? llvm::sys::getProcessTriple() : cpu.substr(0, colon);
  const std::string name = cpu.empty() ? llvm::sys::getHostCPUName().str() : cpu.substr(colon + 1);
  std::string features = cpu.empty() ? host_features() : "";
  // Gather instructions make a box filter over four times slower than scalar code.
  if (llvm::Triple(triple).isX86())
    features += ",+prefer-no-gather,+prefer-no-scatter,-fast-gather";

  const llvm::Target* target = llvm::TargetRegistry::lookupTarget(TargetTriple(triple), error);
  if (target == nullptr) return nullptr;
  if (!subtarget_info(*target, triple)->isCPUStringValid(name)) {
    error = "LLVM knows no CPU called '" + name + "'";
    return nullptr;
  }
  llvm::TargetOptions options;
  options.AllowFPOpFusion = llvm::FPOpFusion::Strict;
  return std::unique_ptr<llvm::TargetMachine>(
      target->createTargetMachine(TargetTriple(triple), name, features, options, llvm::Reloc::PIC_,
                                  llvm::CodeModel::Small, llvm::CodeGenOptLevel::Default));
}

std::string generate_code(llvm::Module& module, llvm::TargetMachine& target, CodeForm form) {
  llvm::SmallString<0> code;
  llvm::raw_svector_ostream stream(code);
  llvm::legacy::PassManager passes;
  target.addPassesToEmitFile(passes, stream, nullptr,
                             form == CodeForm::object ? llvm::CodeGenFileType::ObjectFile
                                                      : llvm::CodeGenFileType::AssemblyFile);
  passes.run(module);
  return std::string(code);
}

}  // namespace jitstager::jit
