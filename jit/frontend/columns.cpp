#include <algorithm>

#include "jit/frontend/ast.hpp"
#include "jit/frontend/inspection.hpp"
#include "jit/frontend/reach.hpp"
#include "jit/source/prelude.hpp"

namespace jitstager::jit {
namespace {

/// Checks the index into an array column: now if it is constant, and otherwise at run time. The C
/// array has elements that are not columns, such as c_stress[0].
void guard_index(clang::ArraySubscriptExpr& subscript, clang::ASTContext& ast,
                 const SnippetContext& context) {
  const auto* member = column_of(subscript.getBase()->IgnoreParenImpCasts(), context.model);
  clang::Expr* index = subscript.getIdx();
  if (member == nullptr || member->indices.empty() || index->containsErrors() ||
      context.columns_are_guessed) {
    return;
  }
  if (const auto constant = index->getIntegerConstantExpr(ast)) {
    if (std::ranges::count(member->indices, constant->getExtValue()) > 0) return;
    const std::string name = member->name + "[" + std::to_string(constant->getExtValue()) + "]";
    const auto& sources = ast.getSourceManager();
    context.report.missing(
        sources.getFileOffset(sources.getFileLoc(subscript.getBase()->getExprLoc())),
        context.model.explain_unknown(name));
    return;
  }
  auto* widened = clang::ImplicitCastExpr::Create(ast, ast.LongLongTy, clang::CK_IntegralCast,
                                                  index, nullptr, clang::VK_PRValue, {});
  clang::Expr* checked =
      call_prelude(ast, index_check_name(member->name), {widened}, index->getBeginLoc());
  if (subscript.getRHS() == index) {
    subscript.setRHS(checked);
  } else {
    subscript.setLHS(checked);
  }
}

/// Refuses an array column that is used as a pointer, if its element 0 is not a column.
void refuse_bare_array(const clang::Stmt& statement, clang::ASTContext& ast,
                       const RecordModel& model) {
  const auto* decay = llvm::dyn_cast<clang::ImplicitCastExpr>(&statement);
  const auto* member =
      decay != nullptr ? column_of(decay->getSubExpr()->IgnoreParens(), model) : nullptr;
  if (member == nullptr || member->indices.empty() || member->indices.front() == 0) return;
  const std::string first = member->name + "[" + std::to_string(member->indices.front()) + "]";
  refuse(ast.getDiagnostics(), decay->getExprLoc(),
         "'" + member->name + "' needs an index, as in " + first +
             "; a pointer to its values is &r." + first);
}

/// Whether `statement` could reach columns without naming them.
bool reaches_whole_record(const clang::Stmt* statement, const RecordModel& model) {
  if (const auto* reference = llvm::dyn_cast<clang::DeclRefExpr>(statement)) {
    return reference->getDecl()->getName() == "sample_record";
  }
  if (const auto* unary = llvm::dyn_cast<clang::UnaryOperator>(statement)) {
    return unary->getOpcode() == clang::UO_AddrOf &&
           column_of(unary->getSubExpr()->IgnoreParens(), model) != nullptr;
  }
  if (const auto* access = llvm::dyn_cast<clang::MemberExpr>(statement)) {
    const auto* field = llvm::dyn_cast<clang::FieldDecl>(access->getMemberDecl());
    return field != nullptr && field->getParent()->isUnion();
  }
  const auto* cast = llvm::dyn_cast<clang::CastExpr>(statement);
  return cast != nullptr && cast->getCastKind() == clang::CK_BitCast;
}

}  // namespace

const RecordModel::Member* column_of(const clang::Stmt* expression, const RecordModel& model) {
  const auto* access = llvm::dyn_cast<clang::MemberExpr>(expression);
  const auto* field =
      access != nullptr ? llvm::dyn_cast<clang::FieldDecl>(access->getMemberDecl()) : nullptr;
  if (field == nullptr || field->getParent()->getName() != "record" || !is_from_prelude(*field)) {
    return nullptr;
  }
  return model.find_member(field->getName());
}

std::set<std::string> members_reached(const clang::FunctionDecl& function,
                                      const RecordModel& model) {
  std::set<std::string> members;
  for (const clang::ValueDecl* reached : Reach(function).declarations) {
    for (const clang::Stmt* statement : statements_under(reached->getBody())) {
      const bool reads_all = reaches_whole_record(statement, model);
      const RecordModel::Member* named = column_of(statement, model);
      for (const RecordModel::Member& member : model.members()) {
        if (reads_all || &member == named) members.insert(member.name);
      }
    }
  }
  return members;
}

void inspect_columns(clang::FunctionDecl& function, const SnippetContext& context) {
  llvm::DenseSet<const clang::Stmt*> subscripted;
  for (clang::Stmt* statement : statements_under(function.getBody())) {
    if (!subscripted.contains(statement))
      refuse_bare_array(*statement, function.getASTContext(), context.model);
    if (const auto* member = column_of(statement, context.model)) {
      context.roles.members_read.insert(member->name);
    }
    if (reaches_whole_record(statement, context.model)) context.roles.reads_whole_record = true;
    if (auto* subscript = llvm::dyn_cast<clang::ArraySubscriptExpr>(statement)) {
      subscripted.insert(subscript->getBase());
      guard_index(*subscript, function.getASTContext(), context);
    }
  }
}

}  // namespace jitstager::jit
