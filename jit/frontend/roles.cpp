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

/// Checks that the function has the signature that its role needs. If not, this reports an error
/// and returns nullopt.
std::optional<RoleFunction> in_role(const clang::FunctionDecl& function, const std::string& role) {
  const std::string name = function.getNameAsString();
  const clang::QualType result = function.getReturnType();
  std::string form;
  if (role == "BATCH") {
    if (result->isVoidType() && takes_one(function, "batch"))
      return RoleFunction{name, "__js_batch"};
    form = "void f(batch b)";
  } else if (role == "STEER") {
    if (result->isVoidType() && function.getNumParams() == 0)
      return RoleFunction{name, "__js_steer"};
    form = "void f(void)";
  } else if (role == "TRIGGER") {
    if (result->isBooleanType() && function.getNumParams() == 0)
      return RoleFunction{name, "__js_role_" + std::to_string(function.getID()), wire::Type::u8,
                          true};
    form = "bool f(void)";
  } else if (role == "SERIES") {
    if (name == "time" || name == "timestep")
      refuse_at(function, "a SERIES cannot be called '" + name + "', as every step has that");
    if (const auto type = number_type(result, function.getASTContext());
        type && function.getNumParams() == 0)
      return RoleFunction{name, "__js_role_" + std::to_string(function.getID()), *type,
                          result->isBooleanType()};
    form = "double f(void)";
  } else if (role == "SCHEDULE") {
    if (result->isBooleanType() && takes_one(function, "request"))
      return RoleFunction{name, "__js_schedule"};
    form = "bool f(request q)";
  } else if (role == "PAIR") {
    const auto takes = [&function](unsigned p) { return function.getParamDecl(p)->getType(); };
    if (result->isBooleanType() && function.getNumParams() == 3 &&
        is_prelude_struct(takes(0), "record") && is_prelude_struct(takes(1), "record") &&
        takes(2)->isSpecificBuiltinType(clang::BuiltinType::Double)) {
      return RoleFunction{name, "__js_pair"};
    }
    form = "bool f(record a, record b, double distance)";
  } else if (auto of_record = as_record_function(function)) {
    return of_record;
  }
  refuse_at(function, form.empty()
                          ? "a " + role +
                                " takes one record and returns a number or a bool, as in: " + role +
                                (role == "FILTER" ? " bool " : " double ") + name + "(record r)"
                          : "a " + role + " function has the form: " + role + " " + form);
  return std::nullopt;
}

void collect_function(const clang::FunctionDecl& function, const std::string& role, Roles& roles) {
  const std::optional<RoleFunction> found = in_role(function, role);
  if (!found) return;
  if (role == "FILTER") return roles.filters.push_back(*found);
  if (role == "FIELD") return roles.fields.push_back(*found);
  if (role == "SERIES") return roles.series.push_back(*found);
  std::optional<RoleFunction>& single = role == "BATCH"     ? roles.batch
                                        : role == "WEIGHT"  ? roles.weight
                                        : role == "STEER"   ? roles.steer
                                        : role == "TRIGGER" ? roles.trigger
                                        : role == "PAIR"    ? roles.pair
                                                            : roles.schedule;
  if (single) {
    refuse_at(function, "a snippet may have one " + role + " function, and '" + single->name +
                            "' is one already");
  }
  single = found;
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

std::optional<RoleFunction> as_record_function(const clang::FunctionDecl& function) {
  const auto type = number_type(function.getReturnType(), function.getASTContext());
  if (!type || !takes_one(function, "record")) return std::nullopt;
  // A function may have two roles, so its symbol does not depend on the role.
  return RoleFunction{function.getNameAsString(), "__js_role_" + std::to_string(function.getID()),
                      *type, function.getReturnType()->isBooleanType()};
}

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
  for (const std::string role :
       {"FILTER", "FIELD", "BATCH", "WEIGHT", "STEER", "SCHEDULE", "PAIR", "SERIES", "TRIGGER"}) {
    if (!has_role(declaration, role)) continue;
    if (function == nullptr) return refuse_at(declaration, role + " goes before a function");
    if (function->doesThisDeclarationHaveABody()) collect_function(*function, role, roles);
  }
}

}  // namespace jitstager::jit
