#include <clang/AST/Attr.h>

#include "jit/frontend/ast.hpp"
#include "jit/frontend/inspection.hpp"

namespace jitstager::jit {
namespace {

std::optional<wire::Type> number_type(clang::QualType type, const clang::ASTContext& ast) {
  using enum wire::Type;
  if (!type->isIntegerType() && !type->isRealFloatingType()) return std::nullopt;
  const uint64_t bits = ast.getTypeSize(type);
  if (type->isRealFloatingType()) {
    if (bits == 32) return f32;
    return bits == 64 ? std::optional(f64) : std::nullopt;
  }
  const bool is_signed = type->isSignedIntegerOrEnumerationType();
  switch (bits) {
    case 8: return is_signed ? i8 : u8;
    case 16: return is_signed ? i16 : u16;
    case 32: return is_signed ? i32 : u32;
    case 64: return is_signed ? i64 : u64;
    default: return std::nullopt;
  }
}

void refuse_at(const clang::Decl& declaration, const std::string& why) {
  refuse(declaration.getASTContext().getDiagnostics(), declaration.getLocation(), why);
}

bool takes_one(const clang::FunctionDecl& function, llvm::StringRef type) {
  return function.getNumParams() == 1 &&
         is_prelude_struct(function.getParamDecl(0)->getType(), type);
}

void collect_record_function(const clang::FunctionDecl& function, const std::string& role,
                             std::vector<RoleFunction>& into) {
  const auto type = number_type(function.getReturnType(), function.getASTContext());
  if (!type || !takes_one(function, "record")) {
    refuse_at(function, "a " + role + " takes one record and returns a number or a bool, as in: " +
                            role + (role == "FILTER" ? " bool " : " double ") +
                            function.getNameAsString() + "(record r)");
    return;
  }
  // A function may have two roles, so its symbol does not depend on the role.
  into.push_back({function.getNameAsString(), "__js_role_" + std::to_string(function.getID()),
                  *type, function.getReturnType()->isBooleanType()});
}

void collect_batch(const clang::FunctionDecl& function, Roles& roles) {
  if (!function.getReturnType()->isVoidType() || !takes_one(function, "batch")) {
    refuse_at(function, "a BATCH function has the form: BATCH void f(batch b)");
  } else if (roles.batch) {
    refuse_at(function, "a snippet may have one BATCH function, and '" + roles.batch->name +
                            "' is one already");
  } else {
    roles.batch = {function.getNameAsString(), "__js_batch"};
  }
}

void collect_parameter(const clang::VarDecl& variable, Roles& roles) {
  const auto type = number_type(variable.getType(), variable.getASTContext());
  if (!type || variable.isConstexpr() || variable.hasExternalStorage()) {
    refuse_at(variable, "a PARAM is a single number or bool, as in: PARAM double cut = -3.0;");
    return;
  }
  Parameter parameter{variable.getNameAsString(), *type, variable.getType()->isBooleanType()};
  clang::Expr::EvalResult initial;
  if (variable.hasInit() && !variable.getInit()->containsErrors() &&
      variable.getInit()->EvaluateAsRValue(initial, variable.getASTContext())) {
    if (initial.Val.isInt()) parameter.initial = initial.Val.getInt().getZExtValue();
    if (initial.Val.isFloat()) {
      parameter.initial = initial.Val.getFloat().bitcastToAPInt().getZExtValue();
    }
  }
  if (variable.getPreviousDecl() != nullptr) refuse_at(variable, "declare a PARAM only once");
  roles.parameters.push_back(parameter);
}

}  // namespace

bool has_role(const clang::Decl& declaration, llvm::StringRef role) {
  return llvm::any_of(declaration.specific_attrs<clang::AnnotateAttr>(),
                      [role](const auto* word) { return word->getAnnotation() == role; });
}

void collect_role(const clang::Decl& declaration, Roles& roles) {
  const auto* function = llvm::dyn_cast<clang::FunctionDecl>(&declaration);
  const auto* variable = llvm::dyn_cast<clang::VarDecl>(&declaration);
  if (has_role(declaration, "PARAM")) {
    if (variable == nullptr) return refuse_at(declaration, "PARAM goes before a variable");
    collect_parameter(*variable, roles);
  }
  for (const std::string role : {"FILTER", "FIELD", "BATCH"}) {
    if (!has_role(declaration, role)) continue;
    if (function == nullptr) return refuse_at(declaration, role + " goes before a function");
    if (!function->doesThisDeclarationHaveABody()) continue;
    if (role == "BATCH") {
      collect_batch(*function, roles);
    } else {
      collect_record_function(*function, role, role == "FILTER" ? roles.filters : roles.fields);
    }
  }
}

}  // namespace jitstager::jit
