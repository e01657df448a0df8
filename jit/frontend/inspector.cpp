#include <clang/AST/ASTConsumer.h>

#include "jit/frontend/ast.hpp"
#include "jit/frontend/inspection.hpp"
#include "jit/frontend/reach.hpp"
#include "jit/source/only_weight.hpp"

namespace jitstager::jit {
namespace {

/// In C, running off the end of a function leaves no trace in the IR, so a fault is put there.
void fault_at_closing_brace(clang::FunctionDecl& function) {
  auto* body = llvm::dyn_cast<clang::CompoundStmt>(function.getBody());
  if (body == nullptr || function.getReturnType()->isVoidType()) return;
  clang::ASTContext& ast = function.getASTContext();
  std::vector<clang::Stmt*> statements(body->body_begin(), body->body_end());
  statements.push_back(call_prelude(ast, "__js_no_return", {}, body->getRBracLoc()));
  function.setBody(
      clang::CompoundStmt::Create(ast, statements, {}, body->getLBracLoc(), body->getRBracLoc()));
}

/// Clang folds arithmetic on constants before the sandbox sees it, and turns an undefined result
/// into poison. So a constant shift count is masked here, and a division by -1 becomes a product.
void define_constant_arithmetic(clang::FunctionDecl& function) {
  const clang::ASTContext& ast = function.getASTContext();
  for (clang::Stmt* statement : statements_under(function.getBody())) {
    auto* binary = llvm::dyn_cast<clang::BinaryOperator>(statement);
    clang::Expr::EvalResult right;
    if (binary == nullptr || binary->containsErrors() || !binary->getType()->isIntegerType() ||
        !(binary->isShiftOp() || binary->getOpcode() == clang::BO_Div) ||
        !binary->getRHS()->EvaluateAsInt(right, ast)) {
      continue;
    }
    const llvm::APSInt& value = right.Val.getInt();
    if (binary->isShiftOp()) {
      binary->setRHS(clang::IntegerLiteral::Create(
          ast, static_cast<const llvm::APInt&>(value) & (ast.getTypeSize(binary->getType()) - 1),
          binary->getRHS()->getType(), binary->getExprLoc()));
    } else if (value.isSigned() && value.isAllOnes()) {
      binary->setOpcode(clang::BO_Mul);
    }
  }
}

class Inspector : public clang::ASTConsumer {
 public:
  Inspector(const SnippetContext& context, clang::CodeGenerator& generator)
      : context_(context), generator_(generator) {}

  bool HandleTopLevelDecl(clang::DeclGroupRef group) override {
    for (clang::Decl* declaration : group) {
      if (is_from_prelude(*declaration) || declaration->isInvalidDecl()) continue;
      collect_role(*declaration, context_.roles);
      enforce_rules(*declaration);
      auto* function = llvm::dyn_cast<clang::FunctionDecl>(declaration);
      if (function == nullptr || !function->doesThisDeclarationHaveABody()) continue;
      inspect_columns(*function, context_);
      if (context_.report.snippet().is_expression() && has_role(*function, "FILTER") &&
          context_.roles.filters.size() == 1) {
        context_.roles.condition = find_condition(*function, context_.model);
      }
      if (has_role(*function, "PAIR")) pair_ = function;
      if (has_role(*function, "WEIGHT")) weight_ = function;
      define_constant_arithmetic(*function);
      fault_at_closing_brace(*function);
    }
    return true;
  }

  void HandleTranslationUnit(clang::ASTContext& ast) override {
    if (ast.getDiagnostics().hasErrorOccurred()) return;
    if (context_.report.snippet().fields() == std::vector<std::string>{only_weight})
      return keep_only_weight(ast);
    if (context_.vocabulary == Vocabulary::basic) return;
    collect_features(ast, context_, generator_);
    if (pair_ != nullptr) context_.roles.members_paired = members_reached(*pair_, context_.model);
  }

 private:
  void keep_only_weight(clang::ASTContext& ast) const {
    Roles kept{.parameters = context_.roles.parameters};
    if (weight_ != nullptr) {
      if (const Reach reach(*weight_); !reach.words.empty() || !reach.record_words.empty())
        refuse(ast.getDiagnostics(),
               (reach.words.empty() ? reach.record_words : reach.words)[0]->getBeginLoc(),
               "a WEIGHT cannot use a feature");
      kept.fields = {context_.roles.weight.value()};
      kept.members_read = members_reached(*weight_, context_.model);
    }
    context_.roles = std::move(kept);
  }

  const SnippetContext& context_;
  clang::CodeGenerator& generator_;
  const clang::FunctionDecl* pair_ = nullptr;
  const clang::FunctionDecl* weight_ = nullptr;
};

}  // namespace

std::unique_ptr<clang::ASTConsumer> make_inspector(const SnippetContext& context,
                                                   clang::CodeGenerator& generator) {
  return std::make_unique<Inspector>(context, generator);
}

}  // namespace jitstager::jit
