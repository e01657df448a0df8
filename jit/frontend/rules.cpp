// Refuses C that a snippet may not use, with a helpful message. Safety does not rest on these
// rules: sandbox/vocabulary.cpp admits only known instructions, whatever C produced them.
#include <clang/AST/Attr.h>

#include "jit/frontend/ast.hpp"
#include "jit/frontend/inspection.hpp"

namespace jitstager::jit {
namespace {

using llvm::dyn_cast;
using llvm::isa;

bool holds_pointer(clang::QualType type) {
  const clang::Type* element = type->getBaseElementTypeUnsafe();
  const clang::RecordDecl* record = element->getAsRecordDecl();
  return element->isPointerType() ||
         (record != nullptr && llvm::any_of(record->fields(), [](const clang::FieldDecl* field) {
            return holds_pointer(field->getType());
          }));
}

/// Whether an expression whose value is thrown away could be there for a reason: it assigns, is a
/// call, passes a writable pointer to a call, or is cast to void.
bool could_have_effect(const clang::Expr& expression) {
  if (isa<clang::CallExpr>(expression.IgnoreParenImpCasts())) return true;
  return llvm::any_of(statements_under(&expression), [](const clang::Stmt* statement) {
    if (const auto* call = dyn_cast<clang::CallExpr>(statement)) {
      const bool passes_pointer = llvm::any_of(call->arguments(), [](const clang::Expr* argument) {
        const clang::QualType target = argument->getType()->getPointeeType();
        return !target.isNull() && !target.isConstQualified();
      });
      if (passes_pointer) return true;
    }
    const auto* part = dyn_cast<clang::Expr>(statement);
    const auto* binary = dyn_cast<clang::BinaryOperator>(statement);
    const auto* unary = dyn_cast<clang::UnaryOperator>(statement);
    return (part != nullptr && part->getType()->isVoidType()) ||
           (binary != nullptr && binary->isAssignmentOp()) ||
           (unary != nullptr && unary->isIncrementDecrementOp());
  });
}

class Rules {
 public:
  explicit Rules(clang::ASTContext& ast) : ast_(ast) {}

  void check_declaration(const clang::Decl& declaration) {
    const clang::SourceLocation where = declaration.getLocation();
    if (isa<clang::FileScopeAsmDecl>(declaration)) fail(where, "assembly is not allowed");
    for (const clang::Attr* attribute : declaration.attrs()) check_attribute(*attribute, where);
    if (const auto* named = dyn_cast<clang::NamedDecl>(&declaration)) check_name(*named, where);
    if (const auto* value = dyn_cast<clang::ValueDecl>(&declaration)) {
      check_type(value->getType(), where);
    }
    if (const auto* variable = dyn_cast<clang::VarDecl>(&declaration)) check_variable(*variable);
    if (const auto* function = dyn_cast<clang::FunctionDecl>(&declaration)) {
      if (function->isVariadic()) fail(where, "a function must have a fixed number of arguments");
      for (const clang::ParmVarDecl* parameter : function->parameters()) {
        check_declaration(*parameter);
      }
      is_filter_ = has_role(*function, "FILTER");
      is_steer_ = has_role(*function, "STEER");
      if (function->doesThisDeclarationHaveABody()) check_code(function->getBody());
    }
  }

 private:
  void fail(clang::SourceLocation where, const std::string& why) {
    refuse(ast_.getDiagnostics(), where, why);
  }

  void check_name(const clang::NamedDecl& named, clang::SourceLocation where) {
    const clang::SourceManager& sources = ast_.getSourceManager();
    const clang::SourceLocation spelled = sources.getSpellingLoc(where);
    const bool is_users =
        sources.isWrittenInMainFile(spelled) || sources.isWrittenInScratchSpace(spelled);
    if (is_users && named.getIdentifier() != nullptr && named.getName().starts_with("__js")) {
      fail(where, "names that begin with __js are reserved");
    }
  }

  void check_attribute(const clang::Attr& attribute, clang::SourceLocation where) {
    using namespace clang;
    if (attribute.isImplicit() ||
        isa<AnnotateAttr, UsedAttr, UnusedAttr, AlwaysInlineAttr, NoInlineAttr, ConstAttr, PureAttr,
            HotAttr, ColdAttr, PackedAttr, WarnUnusedResultAttr, NoThrowAttr>(attribute)) {
      return;
    }
    fail(where,
         isa<AsmLabelAttr>(attribute)
             ? "assembly is not allowed, and that includes an asm label"
             : std::string("the attribute '") + attribute.getSpelling() + "' is not allowed");
  }

  void check_type(clang::QualType type, clang::SourceLocation where) {
    if (type.isNull() || type->isDependentType() || type->isFunctionType()) return;
    const clang::Type* element = type->getBaseElementTypeUnsafe();
    if (type->isVariablyModifiedType()) {
      fail(where,
           "a variable-length array would make the stack frame variable; give it a "
           "size that is a number, a #define or an enum");
    } else if (element->isFunctionPointerType()) {
      fail(where, "function pointers are not allowed; call the function by name");
    } else if (element->isUnionType() && holds_pointer(type)) {
      fail(where, "a union may not hold a pointer, as that would let a pointer be forged");
    } else if (element->isVectorType() || element->isAnyComplexType() || element->isAtomicType() ||
               element->isBitIntType() ||
               (element->isArithmeticType() && !element->isEnumeralType() &&
                (ast_.getTypeSize(element) > 64 ||
                 (element->isFloatingType() && ast_.getTypeSize(element) < 32)))) {
      fail(where, "the type '" + type.getAsString() +
                      "' is not allowed; use float, double or integers of up to 64 bits");
    }
  }

  void check_variable(const clang::VarDecl& variable) {
    const clang::SourceLocation where = variable.getLocation();
    if (!variable.hasGlobalStorage()) {
      if (has_role(variable, "PARAM")) fail(where, "a PARAM belongs outside any function");
      return;
    }
    const std::string name = "'" + variable.getNameAsString() + "'";
    if (variable.hasExternalStorage() || variable.getTLSKind() != clang::VarDecl::TLS_None) {
      fail(where, name + " would be a global outside the snippet, which it may not reach");
    } else if (has_role(variable, "PARAM") && !variable.isStaticLocal()) {
      return;
    } else if (!variable.getType().isConstant(ast_) &&
               !variable.getType()->getBaseElementTypeUnsafe()->isPointerType()) {
      // `const char *names[]` is let through: stores to any global are caught where they happen.
      fail(where, name +
                      " is a writable global, which would make results depend on how records "
                      "are split between ranks; declare it const, or as a PARAM");
    }
    if (variable.isFileVarDecl()) check_code(variable.getInit());
  }

  void check_code(const clang::Stmt* root) {
    for (const clang::Stmt* statement : statements_under(root)) {
      if (const auto* call = dyn_cast<clang::CallExpr>(statement)) check_call(*call);
      check_statement(*statement);
      if (const auto* expression = dyn_cast<clang::Expr>(statement)) check_expression(*expression);
    }
  }

  void check_statement(const clang::Stmt& statement) {
    using namespace clang;
    if (isa<AsmStmt>(statement)) fail(statement.getBeginLoc(), "assembly is not allowed");
    if (isa<IndirectGotoStmt, AddrLabelExpr>(statement)) {
      fail(statement.getBeginLoc(), "a computed goto is not allowed");
    }
    if (const auto* group = dyn_cast<DeclStmt>(&statement)) {
      for (const Decl* declaration : group->decls()) check_declaration(*declaration);
    }
    if (const auto* s = dyn_cast<IfStmt>(&statement)) check_condition(s->getCond());
    if (const auto* s = dyn_cast<WhileStmt>(&statement)) check_condition(s->getCond());
    if (const auto* s = dyn_cast<DoStmt>(&statement)) check_condition(s->getCond());
    if (const auto* s = dyn_cast<ForStmt>(&statement)) check_condition(s->getCond());
    if (const auto* s = dyn_cast<ConditionalOperator>(&statement)) check_condition(s->getCond());
    if (const auto* s = dyn_cast<ReturnStmt>(&statement); s != nullptr && is_filter_) {
      check_condition(s->getRetValue());
    }
  }

  void check_condition(const clang::Expr* condition) {
    if (condition == nullptr) return;
    const auto* binary = dyn_cast<clang::BinaryOperator>(condition->IgnoreParenImpCasts());
    if (binary != nullptr && binary->getOpcode() == clang::BO_Assign) {
      fail(binary->getOperatorLoc(),
           "'=' assigns, and is used here as a condition; to compare, "
           "write '=='");
    }
  }

  void check_call(const clang::CallExpr& call) {
    const clang::FunctionDecl* callee = call.getDirectCallee();
    if (callee == nullptr) return;
    direct_callees_.insert(call.getCallee());
    direct_callees_.insert(call.getCallee()->IgnoreParenImpCasts());
    const llvm::StringRef name = callee->getName();
    if ((name == "abs" || name == "labs" || name == "llabs") && is_from_prelude(*callee) &&
        call.getNumArgs() == 1 && call.getArg(0)->IgnoreImpCasts()->getType()->isFloatingType()) {
      fail(call.getBeginLoc(), name.str() + "() would cut this number to an integer; use fabs()");
    }
  }

  void check_expression(const clang::Expr& expression) {
    using namespace clang;
    const SourceLocation where = expression.getExprLoc();
    if (const auto* reference = dyn_cast<DeclRefExpr>(&expression)) {
      check_name(*reference->getDecl(), where);
    }
    if (expression.containsErrors() || direct_callees_.contains(&expression)) return;
    check_type(expression.getType(), where);
    if (const auto* cast = dyn_cast<CastExpr>(&expression)) {
      if (cast->getCastKind() == CK_IntegralToBoolean ||
          cast->getCastKind() == CK_FloatingToBoolean) {
        check_condition(cast->getSubExpr());
      }
      if (cast->getCastKind() == CK_IntegralToPointer ||
          cast->getCastKind() == CK_PointerToIntegral) {
        fail(where,
             "a cast between an integer and a pointer is not allowed, as it would let a "
             "pointer be forged");
      }
    }
    if (const auto* unary = dyn_cast<UnaryOperator>(&expression)) {
      if (unary->isIncrementDecrementOp()) check_assigned(*unary->getSubExpr());
      if (unary->getOpcode() == UO_LNot) check_condition(unary->getSubExpr());
    }
    if (const auto* binary = dyn_cast<BinaryOperator>(&expression)) check_binary(*binary);
  }

  void check_binary(const clang::BinaryOperator& binary) {
    if (binary.isAssignmentOp()) check_assigned(*binary.getLHS());
    // A lone name, as in `for (i, j = 0; ...)`, is no mistyped number or condition.
    if (binary.isCommaOp() && !could_have_effect(*binary.getLHS()) &&
        !isa<clang::DeclRefExpr>(binary.getLHS()->IgnoreParenImpCasts())) {
      fail(binary.getOperatorLoc(),
           "C throws away what comes before this comma. Write numbers as 2.5 and 1000, and join "
           "conditions with && or ||");
    }
    if (binary.isLogicalOp()) {
      check_condition(binary.getLHS());
      check_condition(binary.getRHS());
    }
    const auto* left = dyn_cast<clang::BinaryOperator>(binary.getLHS()->IgnoreImpCasts());
    if (left != nullptr && ((binary.isRelationalOp() && left->isRelationalOp()) ||
                            (binary.isEqualityOp() && left->isEqualityOp()))) {
      fail(binary.getOperatorLoc(),
           "C does not chain comparisons: 'a < x < b' compares the 0 or 1 of 'a < x' with b. "
           "Write 'a < x && x < b'");
    }
  }

  void check_assigned(const clang::Expr& target) {
    const auto* reference = dyn_cast<clang::DeclRefExpr>(target.IgnoreParens());
    if (reference != nullptr && has_role(*reference->getDecl(), "PARAM") && !is_steer_) {
      fail(target.getExprLoc(),
           "a PARAM cannot be assigned here; change it with `jitstager set`, or in a STEER "
           "function");
    }
  }

  clang::ASTContext& ast_;
  llvm::DenseSet<const clang::Expr*> direct_callees_;
  bool is_filter_ = false;
  bool is_steer_ = false;
};

}  // namespace

void enforce_rules(const clang::Decl& declaration) {
  Rules(declaration.getASTContext()).check_declaration(declaration);
}

}  // namespace jitstager::jit
