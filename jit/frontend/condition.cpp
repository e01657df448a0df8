// Finds the ranges of columns that an expression needs, so that an index can skip what lies outside
// them. Whatever is not understood counts as true, so a condition never rules out a match.
#include <cmath>

#include "jit/frontend/ast.hpp"
#include "jit/frontend/inspection.hpp"

namespace jitstager::jit {
namespace {

constexpr int max_depth = 64;

/// An index compares doubles, so the order of values must survive both the cast and rounding.
bool keeps_order(const clang::ImplicitCastExpr& cast, const clang::ASTContext& ast) {
  if (cast.getCastKind() == clang::CK_LValueToRValue) return true;
  const clang::QualType to = cast.getType();
  const clang::QualType from = cast.getSubExpr()->getType();
  if (to->isSpecificBuiltinType(clang::BuiltinType::Double)) return true;
  return cast.getCastKind() == clang::CK_IntegralCast &&
         ast.getTypeSize(to) > ast.getTypeSize(from) &&
         (to->isSignedIntegerType() || from->isUnsignedIntegerType());
}

class ConditionFinder {
 public:
  ConditionFinder(const clang::ASTContext& ast, const RecordModel& model)
      : ast_(ast), model_(model) {}

  Condition of(const clang::Expr* expression, int depth) const {
    const auto* binary = llvm::dyn_cast<clang::BinaryOperator>(expression->IgnoreParenImpCasts());
    if (binary == nullptr || binary->containsErrors() || depth > max_depth) return {};
    const clang::Expr* left = binary->getLHS();
    const clang::Expr* right = binary->getRHS();
    const clang::BinaryOperatorKind kind = binary->getOpcode();
    if (binary->isLogicalOp()) {
      return {.terms = {of(left, depth + 1), of(right, depth + 1)},
              .needs_all = kind == clang::BO_LAnd};
    }
    if (!binary->isRelationalOp() && kind != clang::BO_EQ) return {};
    return column_in(left).empty()
               ? compare(right, clang::BinaryOperator::reverseComparisonOp(kind), left)
               : compare(left, kind, right);
  }

 private:
  Condition compare(const clang::Expr* column, clang::BinaryOperatorKind kind,
                    const clang::Expr* constant) const {
    clang::Expr::EvalResult result;
    if (column_in(column).empty() || !constant->EvaluateAsRValue(result, ast_) ||
        result.HasSideEffects || result.HasUndefinedBehavior) {
      return {};
    }
    llvm::APFloat value(0.0);
    bool is_inexact = false;
    if (result.Val.isInt()) {
      value.convertFromAPInt(result.Val.getInt(), result.Val.getInt().isSigned(), rounding);
    } else if (result.Val.isFloat()) {
      value = result.Val.getFloat();
      value.convert(llvm::APFloat::IEEEdouble(), rounding, &is_inexact);
    } else {
      return {};
    }
    const double bound = value.convertToDouble();
    return {column_in(column), kind == clang::BO_LT || kind == clang::BO_LE ? -HUGE_VAL : bound,
            kind == clang::BO_GT || kind == clang::BO_GE ? HUGE_VAL : bound};
  }

  /// The column's name, if the expression is just that.
  std::string column_in(const clang::Expr* expression) const {
    while (const auto* cast = llvm::dyn_cast<clang::ImplicitCastExpr>(expression->IgnoreParens())) {
      if (!keeps_order(*cast, ast_)) return "";
      expression = cast->getSubExpr();
    }
    expression = expression->IgnoreParens();
    std::string index;
    if (const auto* subscript = llvm::dyn_cast<clang::ArraySubscriptExpr>(expression)) {
      const auto constant = subscript->getIdx()->getIntegerConstantExpr(ast_);
      if (!constant) return "";
      index = "[" + std::to_string(constant->getExtValue()) + "]";
      expression = subscript->getBase()->IgnoreParenImpCasts();
    }
    const RecordModel::Member* member = column_of(expression, model_);
    for (const RecordModel::Value& value : model_.values()) {
      if (member != nullptr && value.access == member->name + index) return value.column.name;
    }
    return "";
  }

  static constexpr llvm::RoundingMode rounding = llvm::RoundingMode::NearestTiesToEven;

  const clang::ASTContext& ast_;
  const RecordModel& model_;
};

}  // namespace

Condition find_condition(const clang::FunctionDecl& filter, const RecordModel& model) {
  const auto* body = llvm::dyn_cast<clang::CompoundStmt>(filter.getBody());
  const auto* result =
      body != nullptr ? llvm::dyn_cast_or_null<clang::ReturnStmt>(body->body_front()) : nullptr;
  if (result == nullptr || result->getRetValue() == nullptr) return {};
  // An expression that assigns to its record would compare something else than the column.
  for (const clang::Stmt* statement : statements_under(body)) {
    const auto* binary = llvm::dyn_cast<clang::BinaryOperator>(statement);
    const auto* unary = llvm::dyn_cast<clang::UnaryOperator>(statement);
    if ((binary != nullptr && binary->isAssignmentOp()) ||
        (unary != nullptr &&
         (unary->isIncrementDecrementOp() || unary->getOpcode() == clang::UO_AddrOf))) {
      return {};
    }
  }
  return ConditionFinder(filter.getASTContext(), model).of(result->getRetValue(), 0);
}

}  // namespace jitstager::jit
