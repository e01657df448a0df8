// Finds the parts of a snippet that a function or an expression can reach through calls and names.
#pragma once

#include <clang/AST/Expr.h>
#include <llvm/ADT/SetVector.h>

#include <string>
#include <vector>

namespace jitstager::jit {

struct Reach {
  explicit Reach(const clang::FunctionDecl& function);
  explicit Reach(const clang::Expr& expression);

  /// Differs between two functions that could give different results for the same record, step and
  /// PARAMs. Comments, spacing and what cannot be reached do not count.
  std::string fingerprint() const;

  /// The user's functions, globals and enumerators.
  llvm::SmallSetVector<const clang::ValueDecl*, 8> declarations;
  /// The calls that global_*(), near(), kept_before(), alert() and stop() expand to.
  std::vector<const clang::CallExpr*> words;
  /// Those of top(), listed() and the words that remember.
  std::vector<const clang::CallExpr*> record_words;
  bool reads_step = false;

 private:
  void walk(const clang::Stmt* root);
  void follow_declarations();
};

}  // namespace jitstager::jit
