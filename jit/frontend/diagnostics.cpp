#include <clang/Basic/DiagnosticLex.h>
#include <clang/Basic/DiagnosticParse.h>
#include <clang/Basic/DiagnosticSema.h>
#include <clang/Basic/SourceManager.h>

#include "jit/frontend/inspection.hpp"
#include "jit/source/words.hpp"

namespace jitstager::jit {
namespace {

namespace diag = clang::diag;

std::string_view hint_for(unsigned id) {
  switch (id) {
    case diag::err_pp_file_not_found:
      return "; a snippet may not read files, and has only the usual headers such as <math.h>";
    case diag::err_init_element_not_constant:
      return "; C does not run functions or read variables here, so use a #define";
    case diag::err_typecheck_expression_not_modifiable_lvalue: return "; to compare, write '=='";
    case diag::warn_stringcompare:
    case diag::ext_typecheck_comparison_of_pointer_integer:
      return "; compare a text column with is(r.element, \"Cu\")";
    default: return "";
  }
}

class UserDiagnostics : public clang::DiagnosticConsumer {
 public:
  explicit UserDiagnostics(const SnippetContext& context) : context_(context) {}

  void HandleDiagnostic(clang::DiagnosticsEngine::Level level,
                        const clang::Diagnostic& diagnostic) override {
    DiagnosticConsumer::HandleDiagnostic(level, diagnostic);
    llvm::SmallString<128> formatted;
    diagnostic.FormatDiagnostic(formatted);
    const std::string message(formatted);
    const std::optional<size_t> offset = offset_in_snippet(diagnostic);
    Report& report = context_.report;
    if (level >= clang::DiagnosticsEngine::Error) {
      if (!offset ||
          !(explain_operator(*offset) || explain_name(diagnostic.getID(), message, *offset))) {
        report.error(offset, message + std::string(hint_for(diagnostic.getID())));
      }
    } else if (offset && !context_.columns_are_guessed && !is_about_column_index(diagnostic)) {
      // A note that points into the prelude has no offset, and is dropped.
      if (level != clang::DiagnosticsEngine::Note) {
        report.warning(offset, message);
      } else if (!report.snippet().is_expression()) {
        report.note(*offset, message);
      }
    }
  }

 private:
  static std::optional<size_t> offset_in_snippet(const clang::Diagnostic& diagnostic) {
    if (!diagnostic.hasSourceManager() || diagnostic.getLocation().isInvalid()) return std::nullopt;
    const clang::SourceManager& sources = diagnostic.getSourceManager();
    const clang::SourceLocation where = sources.getFileLoc(diagnostic.getLocation());
    if (!sources.isWrittenInMainFile(where)) return std::nullopt;
    return sources.getFileOffset(where);
  }

  /// Clang's warning would speak of the C array's size; columns.cpp lists the columns instead.
  static bool is_about_column_index(const clang::Diagnostic& diagnostic) {
    return diagnostic.getID() == diag::warn_array_index_exceeds_bounds ||
           diagnostic.getID() == diag::note_array_declared_here;
  }

  /// Reports an error at `and`, `or` or `not`, or at the blanks before one, as a use of that word.
  bool explain_operator(size_t offset) {
    const std::string_view c = context_.report.snippet().c();
    const size_t start = c.find_first_not_of(" \t\r\n", offset);
    if (start == std::string_view::npos) return false;
    const std::vector<Word> words = find_words(c.substr(start, 5));
    if (words.empty() || words.front().offset != 0) return false;
    for (const auto& [word, symbol] : {std::pair{"and", "&&"}, {"or", "||"}, {"not", "!"}}) {
      if (words.front().text != word || context_.model.find_member(word) != nullptr) continue;
      context_.report.error(start, std::string("C has no '") + word + "'; write '" + symbol + "'");
      return true;
    }
    return false;
  }

  /// Rewords a message about a name that Clang does not know, which it gives in quotes.
  bool explain_name(unsigned id, const std::string& message, size_t offset) {
    const std::string name = llvm::StringRef(message).split('\'').second.split('\'').first.str();
    Report& report = context_.report;
    const bool undeclared = id == diag::err_undeclared_var_use;
    if (undeclared && is_called(offset) &&
        (name.starts_with("global_") || name == "near" || name == "kept_before")) {
      report.error(
          offset,
          "the forms are global_count(), global_min(F), _max, _sum, _mean, _stddev, "
          "global_quantile(F, q), global_cov(F, G), near(r, F, radius) and kept_before(r.id)");
    } else if (undeclared && is_called(offset)) {
      report.error(offset, "'" + name + "' is not available: a snippet may call only its own " +
                               "functions and the listed maths functions");
    } else if (undeclared && context_.model.find_member(name) != nullptr) {
      report.error(offset, message + "; the column is r." + name);
    } else if ((undeclared && report.snippet().is_expression()) ||
               (id == diag::err_no_member && message.ends_with(" record'"))) {
      report.missing(offset, context_.model.explain_unknown(name));
    } else if (undeclared && (name == "timestep" || name == "time")) {
      report.error(offset, message + "; write step." + name);
    } else if (id == diag::err_no_member && message.ends_with(" step_attributes'")) {
      report.missing(offset, "unknown step attribute '" + name + "'. " +
                                 wire::suggest(name, context_.model.attributes()));
    } else if (id == diag::err_no_member && message.ends_with(" step_info'")) {
      report.error(offset, "step has no '" + name + "'. " +
                               wire::suggest(name, {"index", "timestep", "time", "lo", "hi", "cell",
                                                    "periodic", "attr"}));
    } else {
      return false;
    }
    return true;
  }

  bool is_called(size_t offset) const {
    const auto words =
        find_words(std::string_view(context_.report.snippet().c()).substr(offset, 300));
    return !words.empty() && words.front().next == '(';
  }

  const SnippetContext& context_;
};

}  // namespace

void refuse(clang::DiagnosticsEngine& engine, clang::SourceLocation where, const std::string& why) {
  engine.Report(where, engine.getCustomDiagID(clang::DiagnosticsEngine::Error, "%0")) << why;
}

std::unique_ptr<clang::DiagnosticConsumer> make_diagnostics(const SnippetContext& context) {
  return std::make_unique<UserDiagnostics>(context);
}

}  // namespace jitstager::jit
