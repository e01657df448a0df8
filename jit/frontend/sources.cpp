#include "jit/frontend/sources.hpp"

#include <clang/AST/GlobalDecl.h>
#include <clang/CodeGen/ModuleBuilder.h>
#include <fmt/format.h>
#include <xxhash.h>

#include <regex>

#include "jit/frontend/ast.hpp"
#include "jit/frontend/inspection.hpp"
#include "jit/source/words.hpp"

namespace jitstager::jit {
namespace {

/// Each summarised value costs a column in every tap.
constexpr size_t max_sources = 32;

/// "c_pe" for "c_pe", "r.c_pe" and "p -> c_pe".
std::string without_record(std::string text) {
  std::erase(text, ' ');
  const size_t access = std::min(text.find('.'), text.find("->"));
  if (access == std::string::npos || text.starts_with("step.") ||
      to_identifier(text.substr(0, access)) != text.substr(0, access))
    return text;
  return text.substr(access + (text[access] == '.' ? 1 : 2));
}

/// Whether the text has the form of "c_pe" or "c_stress[1]".
bool has_form_of_column(const std::string& text) {
  const std::vector<Word> words = find_words(text);
  return words.size() == 1 && words[0].offset == 0 &&
         text.find_first_not_of("[]0123456789", words[0].text.size()) == std::string::npos;
}

/// F has had its macros expanded. This puts back the words that a summarised expression may use.
std::string with_record_words(const std::string& text) {
  static const std::regex without_subject(
      R"re(__js_given(?:_flag)?\(\d+, "(\w+)", "", ([^,]*), 0\))re");
  static const std::regex with_subject(R"re(__js_given\(\d+, "(\w+)", "([^"]*)", ([^,]*), 0\))re");
  static const std::regex listed(R"(__js_listed\(\d+, )");
  if (text.find("__js") == std::string::npos) return text;
  return std::regex_replace(std::regex_replace(std::regex_replace(text, without_subject, "$1($2)"),
                                               with_subject, "$1($3, $2)"),
                            listed, "listed(");
}

}  // namespace

SourceFinder::SourceFinder(clang::ASTContext& ast, const SnippetContext& context,
                           clang::CodeGenerator& generator)
    : ast_(ast), context_(context), generator_(generator) {
  for (const clang::Decl* declaration : ast_.getTranslationUnitDecl()->decls()) {
    const auto* function = llvm::dyn_cast<clang::FunctionDecl>(declaration);
    if (function != nullptr && !is_from_prelude(*function) &&
        function->doesThisDeclarationHaveABody())
      functions_.push_back(function);
  }
}

const clang::FunctionDecl* SourceFinder::find_function(const std::string& name) const {
  const auto found = std::ranges::find(functions_, name, &clang::FunctionDecl::getNameAsString);
  return found != functions_.end() ? *found : nullptr;
}

const RecordModel::Value* SourceFinder::find_column(std::string text) const {
  const auto& values = context_.model.values();
  const auto value =
      std::ranges::find(values, without_record(std::move(text)), &RecordModel::Value::access);
  return value != values.end() ? &*value : nullptr;
}

void SourceFinder::fail(clang::SourceLocation where, const std::string& why) {
  refuse(ast_.getDiagnostics(), where, why);
}

size_t SourceFinder::offset_of(clang::SourceLocation where) const {
  const clang::SourceManager& sources = ast_.getSourceManager();
  return sources.getFileOffset(sources.getFileLoc(where));
}

void SourceFinder::report_missing(clang::SourceLocation where, const std::string& why) {
  if (!context_.columns_are_guessed) context_.report.missing(offset_of(where), why);
}

Reach SourceFinder::reach_of(const clang::FunctionDecl& function) {
  Reach reach(function);
  for (const clang::ValueDecl* callee : reach.declarations) {
    if (callee != &function && has_role(*callee, "STEER"))
      fail(function.getLocation(),
           "a STEER function runs only between steps, so nothing may call it");
  }
  return reach;
}

const clang::VarDecl* SourceFinder::find_local(const clang::CallExpr* call,
                                               std::string_view name) const {
  for (const clang::FunctionDecl* function : functions_) {
    for (const clang::Decl* declaration : function->decls()) {
      const auto* local = llvm::dyn_cast<clang::VarDecl>(declaration);
      if (local != nullptr && local->getNameAsString() == name &&
          llvm::is_contained(statements_under(function->getBody()), call))
        return local;
    }
  }
  return nullptr;
}

/// F is looked up by its text, so Clang's own scoping would not notice this mistake.
void SourceFinder::refuse_local(clang::SourceLocation where, std::string_view name) {
  fail(where, fmt::format("'{0}' is a local variable, which cannot be summarised; give a function "
                          "of a record, or r.{0} for a column",
                          name));
}

bool SourceFinder::is_declared(std::string_view name) const {
  clang::IdentifierInfo& identifier = ast_.Idents.get(name);
  return identifier.isKeyword(ast_.getLangOpts()) ||
         llvm::any_of(
             ast_.getTranslationUnitDecl()->lookup(&identifier),
             [](const clang::NamedDecl* declaration) {
               return llvm::isa<clang::VarDecl, clang::TypedefDecl, clang::EnumConstantDecl>(
                   declaration);
             });
}

std::pair<Summarised, Source> SourceFinder::resolve(const std::string& text,
                                                    clang::SourceLocation where,
                                                    const clang::CallExpr* call) {
  if (context_.roles.features.sources().size() >= max_sources)
    fail(where, fmt::format("a snippet may summarise at most {} values", max_sources));
  if (find_local(call, text) != nullptr) refuse_local(where, text);
  if (const clang::FunctionDecl* function = find_function(text)) {
    if (context_.model.find_member(text) != nullptr && !context_.columns_are_guessed) {
      context_.report.warning(offset_of(where), "this summarises the function '" + text +
                                                    "'; the input's column is r." + text);
    }
    return of_function(*function, text, where);
  }
  const std::string access = without_record(text);
  const RecordModel::Value* value = find_column(text);
  if (value == nullptr && (!has_form_of_column(access) || is_declared(text)))
    return of_expression(with_record_words(text), where, call);
  if (value == nullptr) {
    report_missing(where, context_.model.explain_unknown(access));
  } else if (value->column.type == wire::Type::text) {
    fail(where, "'" + access + "' is text, and only numbers can be summarised");
  } else {
    context_.roles.members_read.insert(value->member);
  }
  return {{access, "r." + access}, {std::nullopt, value != nullptr ? access : ""}};
}

std::pair<Summarised, Source> SourceFinder::of_function(const clang::FunctionDecl& function,
                                                        const std::string& name,
                                                        clang::SourceLocation where) {
  const Reach reach = reach_of(function);
  const Source source{as_record_function(function)};
  if (!source.function)
    fail(where, "'" + name + "' must take one record and return a number or a bool");
  if (!reach.words.empty()) {
    fail(reach.words[0]->getBeginLoc(),
         "'" + name + "' is summarised, so it cannot use a feature itself");
  }
  std::ranges::copy(reach.record_words, std::back_inserter(record_words_));
  Summarised summarised{name, reach.fingerprint()};
  const std::vector<Parameter>& parameters = context_.roles.parameters;
  for (const clang::ValueDecl* declaration : reach.declarations) {
    const auto parameter =
        std::ranges::find(parameters, declaration->getName().str(), &Parameter::name);
    if (parameter != parameters.end())
      summarised.parameters.push_back(parameter - parameters.begin());
  }
  // Clang would leave out a static function that nothing calls.
  if (!ast_.getDiagnostics().hasErrorOccurred()) generator_.GetAddrOfGlobal(&function, false);
  return {summarised, source};
}

std::pair<Summarised, Source> SourceFinder::of_expression(const std::string& text,
                                                          clang::SourceLocation where,
                                                          const clang::CallExpr* call) {
  std::string body;
  std::string label;
  size_t copied = 0;
  for (const Word& word : find_words(text)) {
    if (word.text.starts_with("__js"))
      fail(where, "an expression that is summarised cannot use a feature itself");
    if (word.is_member() || word.next == '(') continue;
    const std::string name(word.text);
    body.append(text, copied, word.offset - copied);
    copied = word.offset + name.size();
    const clang::VarDecl* local = find_local(call, name);
    if (local == nullptr) {
      body += name == "r" || is_declared(name) ? name
              : find_function(name) != nullptr ? name + "(r)"
                                               : "r." + name;
    } else if (is_prelude_struct(local->getType(), "record")) {
      body += "r";
    } else if (local->getType()->isPointerType() &&
               is_prelude_struct(local->getType()->getPointeeType(), "record")) {
      body += "(&r)";
    } else {
      refuse_local(where, name);
    }
  }
  body.append(text, copied);
  // The columns of -e have gained an "r." that the user has not typed.
  copied = 0;
  for (const Word& word : find_words(text)) {
    if (!context_.report.snippet().is_expression() || word.text != "r" || word.next != '.' ||
        word.is_member())
      continue;
    label.append(text, copied, word.offset - copied);
    copied = text.find('.', word.offset) + 1;
  }
  label.append(text, copied);

  // The name is part of the fingerprint, and so must depend on nothing but the expression.
  const std::string name = fmt::format("expression_{:016x}", XXH3_64bits(body.data(), body.size()));
  if (const clang::FunctionDecl* function = find_function(name))
    return of_function(*function, label, where);
  context_.roles.wanted_functions.try_emplace(
      fmt::format("double {}(record r) {{ return {}; }}", name, body), offset_of(where));
  return {{label, name}, {}};
}

}  // namespace jitstager::jit
