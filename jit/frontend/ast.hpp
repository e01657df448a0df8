// Walking and extending Clang's syntax tree.
#pragma once

#include <clang/AST/ASTContext.h>
#include <clang/AST/Expr.h>
#include <clang/Basic/SourceManager.h>

#include <string>
#include <vector>

namespace jitstager::jit {

/// `root` and every statement and expression under it, parents first.
inline std::vector<clang::Stmt*> statements_under(const clang::Stmt* root) {
  std::vector<clang::Stmt*> found;
  std::vector<clang::Stmt*> waiting{const_cast<clang::Stmt*>(root)};
  while (!waiting.empty()) {
    clang::Stmt* statement = waiting.back();
    waiting.pop_back();
    if (statement == nullptr) continue;
    found.push_back(statement);
    const std::vector<clang::Stmt*> children(statement->child_begin(), statement->child_end());
    waiting.insert(waiting.end(), children.rbegin(), children.rend());
  }
  return found;
}

inline bool is_from_prelude(const clang::Decl& declaration) {
  const clang::SourceManager& sources = declaration.getASTContext().getSourceManager();
  return !sources.isWrittenInMainFile(sources.getExpansionLoc(declaration.getLocation()));
}

/// Whether `type` is the prelude's struct of that name.
inline bool is_prelude_struct(clang::QualType type, llvm::StringRef name) {
  const clang::RecordDecl* declaration = type->getAsRecordDecl();
  return declaration != nullptr && declaration->getName() == name && is_from_prelude(*declaration);
}

/// A call of the prelude's function `name`, with arguments that already have the right types.
inline clang::Expr* call_prelude(clang::ASTContext& ast, const std::string& name,
                                 llvm::ArrayRef<clang::Expr*> arguments,
                                 clang::SourceLocation where) {
  auto* function =
      ast.getTranslationUnitDecl()->lookup(&ast.Idents.get(name)).find_first<clang::FunctionDecl>();
  auto* reference = clang::DeclRefExpr::Create(ast, {}, {}, function, false, where,
                                               function->getType(), clang::VK_PRValue);
  auto* callee = clang::ImplicitCastExpr::Create(ast, ast.getPointerType(function->getType()),
                                                 clang::CK_FunctionToPointerDecay, reference,
                                                 nullptr, clang::VK_PRValue, {});
  return clang::CallExpr::Create(ast, callee, arguments, function->getReturnType(),
                                 clang::VK_PRValue, where, {});
}

}  // namespace jitstager::jit
