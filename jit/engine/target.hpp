// The machine that code is generated for.
#pragma once

#include <memory>
#include <string>

namespace llvm {
class Module;
class TargetMachine;
}  // namespace llvm

namespace jitstager::jit {

/// `cpu` is as in KernelPlan. Returns null, with the reason in `error`, for an unknown one.
std::unique_ptr<llvm::TargetMachine> make_target(const std::string& cpu, std::string& error);

/// The host's triple, CPU and features.
std::string describe_host();

enum class CodeForm { object, assembly };

/// Changes the module, which can therefore be used only once.
std::string generate_code(llvm::Module& module, llvm::TargetMachine& target, CodeForm form);

}  // namespace jitstager::jit
