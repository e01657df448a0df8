// Prepares the module for linking with the kernel. Whatever the kernel uses gets the name it
// expects, and all else loses its name, so that nothing the user wrote can stand in for a symbol.
#include <map>

#include "jit/sandbox/passes.hpp"
#include "jit/source/maths.hpp"

namespace jitstager::jit {

void seal_module(const Sandbox& sandbox) {
  llvm::Module& module = sandbox.module;
  std::map<std::string, std::string> symbols{{"step", "__js_step"}};
  for (const RoleFunction& role : sandbox.roles.functions()) symbols[role.name] = role.symbol;
  for (size_t p = 0; p < sandbox.roles.parameters.size(); ++p) {
    symbols[sandbox.roles.parameters[p].name] = parameter_symbol(p);
  }

  for (llvm::GlobalVariable& global : module.globals()) {
    if (const auto symbol = symbols.find(global.getName().str()); symbol != symbols.end()) {
      global.setName(symbol->second);
      global.setInitializer(nullptr);  // The kernel defines it.
      global.setLinkage(llvm::GlobalValue::ExternalLinkage);
    } else if (global.hasInitializer()) {
      global.setName("");
      global.setConstant(true);
      global.setLinkage(llvm::GlobalValue::PrivateLinkage);
    }
  }
  for (llvm::Function& function : llvm::make_early_inc_range(module)) {
    if (!function.isDeclaration()) {
      function.setName(symbols.at(function.getName().str()));
      function.setLinkage(llvm::GlobalValue::ExternalLinkage);
    } else if (function.use_empty()) {
      function.eraseFromParent();
    } else if (const MathsFunction* maths = find_maths_function(function.getName())) {
      function.setName(maths->scalar_symbol());
      function.setDoesNotAccessMemory();
      function.setDoesNotThrow();
      function.setWillReturn();
      function.setSpeculatable();
    }
  }
}

}  // namespace jitstager::jit
