#include "jit/frontend/reach.hpp"

#include <fmt/format.h>
#include <xxhash.h>

#include <regex>

#include "jit/frontend/ast.hpp"
#include "jit/frontend/inspection.hpp"

namespace jitstager::jit {
namespace {

/// A PARAM's initial value is no part of the code, as its value is noted beside the fingerprint.
const clang::Stmt* code_of(const clang::ValueDecl& declaration) {
  const auto* variable = llvm::dyn_cast<clang::VarDecl>(&declaration);
  if (variable == nullptr) return declaration.getBody();
  return has_role(*variable, "PARAM") ? nullptr : variable->getAnyInitializer();
}

}  // namespace

Reach::Reach(const clang::FunctionDecl& function) {
  declarations.insert(&function);
  follow_declarations();
}

Reach::Reach(const clang::Expr& expression) {
  walk(&expression);
  follow_declarations();
}

void Reach::follow_declarations() {
  // walk() may append to `declarations`, so this cannot be a range loop.
  for (size_t next = 0; next < declarations.size();) walk(code_of(*declarations[next++]));
}

void Reach::walk(const clang::Stmt* root) {
  for (const clang::Stmt* statement : statements_under(root)) {
    const auto* call = llvm::dyn_cast<clang::CallExpr>(statement);
    if (const clang::FunctionDecl* callee = call != nullptr ? call->getDirectCallee() : nullptr) {
      const llvm::StringRef name = callee->getName();
      if (name == "__js_global" || name == "__js_covariance" || name == "__js_is_near" ||
          name == "__js_kept_before" || name == "__js_alert" || name == "__js_stop")
        words.push_back(call);
      if (name == "__js_given" || name == "__js_given_flag" || name == "__js_listed")
        record_words.push_back(call);
    }
    const auto* reference = llvm::dyn_cast<clang::DeclRefExpr>(statement);
    if (reference == nullptr) continue;
    const clang::ValueDecl* declaration = reference->getDecl();
    const auto* variable = llvm::dyn_cast<clang::VarDecl>(declaration);
    const auto* function = llvm::dyn_cast<clang::FunctionDecl>(declaration);
    if (is_from_prelude(*declaration)) {
      reads_step |= declaration->getName() == "step";
    } else if (function != nullptr && function->isDefined()) {
      declarations.insert(function->getDefinition());
    } else if (variable == nullptr || variable->hasGlobalStorage()) {
      declarations.insert(declaration);
    }
  }
}

std::string Reach::fingerprint() const {
  const clang::ASTContext& ast = declarations.front()->getASTContext();
  std::string text;
  llvm::raw_string_ostream stream(text);
  for (const clang::Decl* declaration : ast.getTranslationUnitDecl()->decls()) {
    if (llvm::isa<clang::TypeDecl>(declaration) && !is_from_prelude(*declaration))
      declaration->print(stream);
  }
  for (const clang::ValueDecl* declaration : declarations) {
    stream << declaration->getType().getAsString() << ' ' << declaration->getName() << '\n';
    if (const auto* function = llvm::dyn_cast<clang::FunctionDecl>(declaration)) {
      for (const clang::ParmVarDecl* parameter : function->parameters())
        stream << parameter->getName() << ',';
    }
    if (const clang::Stmt* code = code_of(*declaration))
      code->printPretty(stream, nullptr, ast.getPrintingPolicy());
  }
  // The numbers of places depend on the rest of the snippet.
  static const std::regex place(R"((__js_given(_flag)?|__js_listed)\(\d+)");
  if (!record_words.empty()) text = std::regex_replace(text, place, "$1(");
  return fmt::format("{:016x}", XXH3_64bits(text.data(), text.size()));
}

}  // namespace jitstager::jit
