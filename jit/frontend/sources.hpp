// Finds the code behind the F of a word such as global_mean(F): a column, a function of a record,
// or an expression. The prelude passes F as text, since a bare column is no C.
#pragma once

#include <clang/AST/ASTContext.h>

#include "jit/frontend/frontend.hpp"
#include "jit/frontend/reach.hpp"

namespace clang {
class CodeGenerator;
}

namespace jitstager::jit {

class SourceFinder {
 public:
  SourceFinder(clang::ASTContext& ast, const SnippetContext& context,
               clang::CodeGenerator& generator);

  /// The user's functions that have a body, in order.
  const std::vector<const clang::FunctionDecl*>& functions() const { return functions_; }
  const clang::FunctionDecl* find_function(const std::string& name) const;

  /// `call` is the use of a word that has `text` as an argument, or null outside a function. An
  /// expression becomes a function of its own, which is there only when the snippet is read again
  /// with the roles' `wanted_functions`.
  std::pair<Summarised, Source> resolve(const std::string& text, clang::SourceLocation where,
                                        const clang::CallExpr* call = nullptr);
  /// The column that the text names, with or without its record; null if it names none.
  const RecordModel::Value* find_column(std::string text) const;

  /// Returns the calls of top(), listed() and the words that remember, in the functions that have
  /// been resolved since it was last called.
  std::vector<const clang::CallExpr*> take_record_words() {
    return std::exchange(record_words_, {});
  }

  /// It refuses a function that calls STEER.
  Reach reach_of(const clang::FunctionDecl& function);
  void fail(clang::SourceLocation where, const std::string& why);
  void report_missing(clang::SourceLocation where, const std::string& why);

 private:
  size_t offset_of(clang::SourceLocation where) const;
  const clang::VarDecl* find_local(const clang::CallExpr* call, std::string_view name) const;
  void refuse_local(clang::SourceLocation where, std::string_view name);
  /// Whether the name is a keyword, a type, a constant or a variable outside the functions.
  bool is_declared(std::string_view name) const;
  std::pair<Summarised, Source> of_function(const clang::FunctionDecl& function,
                                            const std::string& name, clang::SourceLocation where);
  std::pair<Summarised, Source> of_expression(const std::string& text, clang::SourceLocation where,
                                              const clang::CallExpr* call);

  clang::ASTContext& ast_;
  const SnippetContext& context_;
  clang::CodeGenerator& generator_;
  std::vector<const clang::FunctionDecl*> functions_;
  std::vector<const clang::CallExpr*> record_words_;
};

}  // namespace jitstager::jit
