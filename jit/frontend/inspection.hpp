// The parts of the front end that watch Clang read a snippet.
#pragma once

#include <clang/Basic/Diagnostic.h>

#include <memory>
#include <string>

#include "jit/frontend/frontend.hpp"

namespace clang {
class ASTConsumer;
class ASTContext;
class CodeGenerator;
class Decl;
class FunctionDecl;
class Preprocessor;
class Stmt;
}  // namespace clang

namespace jitstager::jit {

/// Reports an error through Clang, which then generates no more code.
void refuse(clang::DiagnosticsEngine& engine, clang::SourceLocation where, const std::string& why);

/// diagnostics.cpp: puts Clang's messages into the report, in the user's terms.
std::unique_ptr<clang::DiagnosticConsumer> make_diagnostics(const SnippetContext& context);

/// directives.cpp: refuses pragmas, #embed, and #include of anything but a standard header.
void refuse_directives(clang::Preprocessor& preprocessor);

/// inspector.cpp: applies the functions below to the user's declarations, before their code is
/// generated.
std::unique_ptr<clang::ASTConsumer> make_inspector(const SnippetContext& context,
                                                   clang::CodeGenerator& generator);

/// roles.cpp: checks and records a PARAM, or a function with a role such as FILTER.
void collect_role(const clang::Decl& declaration, Roles& roles);
bool has_role(const clang::Decl& declaration, llvm::StringRef role);
/// Returns nullopt unless the function takes one record and returns a number or a bool.
std::optional<RoleFunction> as_record_function(const clang::FunctionDecl& function);

/// features.cpp: once all is read, finds the features that the roles use.
void collect_features(clang::ASTContext& ast, const SnippetContext& context,
                      clang::CodeGenerator& generator);

/// rules.cpp: refuses what the sandbox cannot make safe, and common mistakes such as `a < x < b`.
void enforce_rules(const clang::Decl& declaration);

/// columns.cpp: notes which columns are read, and checks or guards the indices of array columns.
void inspect_columns(clang::FunctionDecl& function, const SnippetContext& context);

/// columns.cpp: the members of `record` that a function, and all that it calls, can read.
std::set<std::string> members_reached(const clang::FunctionDecl& function,
                                      const RecordModel& model);
/// columns.cpp: the member of `record` that an expression names, if it names one.
const RecordModel::Member* column_of(const clang::Stmt* expression, const RecordModel& model);

/// condition.cpp: the column ranges that an expression's FILTER requires, for use with an index.
Condition find_condition(const clang::FunctionDecl& filter, const RecordModel& model);

}  // namespace jitstager::jit
