// Finds the global features that a snippet's FILTERs, FIELDs and other roles use, and the column or
// function that each one summarises.
#include <clang/AST/Attr.h>
#include <clang/AST/GlobalDecl.h>
#include <clang/CodeGen/ModuleBuilder.h>
#include <fmt/format.h>

#include "jit/frontend/ast.hpp"
#include "jit/frontend/inspection.hpp"
#include "jit/frontend/reach.hpp"

namespace jitstager::jit {
namespace {

/// Each summarised value costs a column in every tap.
constexpr size_t max_sources = 32;

std::string text_argument(const clang::CallExpr& call, unsigned index) {
  std::string text =
      llvm::cast<clang::StringLiteral>(call.getArg(index)->IgnoreImpCasts())->getString().str();
  std::erase(text, ' ');
  return text;
}

/// "c_pe" for "c_pe", "r.c_pe" and "p->c_pe".
std::string without_record(const std::string& text) {
  const size_t access = std::min(text.find('.'), text.find("->"));
  if (access == std::string::npos ||
      to_identifier(text.substr(0, access)) != text.substr(0, access))
    return text;
  return text.substr(access + (text[access] == '.' ? 1 : 2));
}

class FeatureCollector {
 public:
  FeatureCollector(clang::ASTContext& ast, const SnippetContext& context,
                   clang::CodeGenerator& generator)
      : ast_(ast),
        context_(context),
        generator_(generator),
        roles_(context.roles),
        found_(roles_.features),
        uses_(found_.needs) {}

  void run() {
    std::vector<const clang::FunctionDecl*> functions;
    for (const clang::Decl* declaration : ast_.getTranslationUnitDecl()->decls()) {
      const auto* function = llvm::dyn_cast<clang::FunctionDecl>(declaration);
      if (function == nullptr || is_from_prelude(*function) ||
          !function->doesThisDeclarationHaveABody())
        continue;
      functions.push_back(function);
      functions_[function->getNameAsString()] = function;
    }
    for (const clang::FunctionDecl* function : functions) {
      if (has_role(*function, "HISTOGRAM")) add_histogram(*function);
      for (const char* role :
           {"FILTER", "FIELD", "BATCH", "HISTOGRAM", "STEER", "SCHEDULE", "PAIR"}) {
        if (has_role(*function, role)) follow(*function, role);
      }
    }
    uses_.has_steer = roles_.steer.has_value();
    if (roles_.weight && (!uses_.features.empty() || !uses_.side_columns().empty())) {
      std::tie(uses_.weight, found_.weight) =
          resolve(roles_.weight->name, functions_.at(roles_.weight->name)->getLocation());
    }
  }

 private:
  void fail(clang::SourceLocation where, const std::string& why) {
    refuse(ast_.getDiagnostics(), where, why);
  }

  size_t offset_of(clang::SourceLocation where) const {
    const clang::SourceManager& sources = ast_.getSourceManager();
    return sources.getFileOffset(sources.getFileLoc(where));
  }

  /// Refuses to summarise a local variable. The argument of global_*() is looked up by its text, so
  /// Clang's own scoping would not notice the mistake.
  void refuse_local(const clang::CallExpr& call, const std::string& text) {
    for (const auto& [name, function] : functions_) {
      if (!llvm::is_contained(statements_under(function->getBody()), &call)) continue;
      for (const clang::Decl* declaration : function->decls()) {
        const auto* local = llvm::dyn_cast<clang::VarDecl>(declaration);
        if (local == nullptr || local->getName() != text) continue;
        fail(call.getBeginLoc(),
             fmt::format("'{0}' is a local variable, which cannot be summarised; give a function "
                         "of a record, or r.{0} for a column",
                         text));
      }
    }
  }

  void report_missing(clang::SourceLocation where, const std::string& why) {
    if (!context_.columns_are_guessed) context_.report.missing(offset_of(where), why);
  }

  Reach reach_of(const clang::FunctionDecl& function) {
    Reach reach(function);
    for (const clang::ValueDecl* callee : reach.declarations) {
      if (callee != &function && has_role(*callee, "STEER")) {
        fail(function.getLocation(),
             "a STEER function runs only between steps, so nothing may call it");
      }
    }
    return reach;
  }

  void follow(const clang::FunctionDecl& function, const std::string& role) {
    for (const clang::CallExpr* call : reach_of(function).words) {
      const llvm::StringRef name = call->getDirectCallee()->getName();
      const int64_t place = call->getArg(0)->EvaluateKnownConstInt(ast_).getExtValue();
      if (role == "SCHEDULE") {
        fail(call->getBeginLoc(), "a SCHEDULE function sees no records, and so no features");
      } else if (role == "PAIR") {
        fail(call->getBeginLoc(),
             "a PAIR function cannot use features; give it a FIELD or a PARAM");
      } else if (name == "__js_global") {
        add_feature(*call, place, role == "STEER");
      } else if (role == "STEER" || role == "HISTOGRAM") {
        fail(call->getBeginLoc(),
             "near() and kept_before() are about a record, and a " + role + " has none here");
      } else if (name == "__js_is_near") {
        add_sites(*call, place);
      } else {
        add_ids(*call);
      }
    }
  }

  const RecordModel::Value* column_named(const std::string& text, clang::SourceLocation where) {
    const std::string access = without_record(text);
    const auto& values = context_.model.values();
    const auto value = std::ranges::find(values, access, &RecordModel::Value::access);
    if (value != values.end() && value->column.type != wire::Type::text) {
      roles_.members_read.insert(value->member);
      return &*value;
    }
    if (value != values.end()) {
      fail(where, "'" + access + "' is text, and only numbers can be summarised");
    } else if (access.find_first_of("()+-*/<>=!&|?%.") != std::string::npos ||
               std::isdigit(access[0]) != 0) {
      fail(where, "'" + text +
                      "' must be the name of a column or of a function; in a snippet's file, write "
                      "`double f(record r) { return ...; }` and give f");
    } else {
      report_missing(where, "unknown column '" + access + "'. " +
                                wire::suggest(access, context_.model.spellings()));
    }
    return nullptr;
  }

  std::pair<Summarised, Source> resolve(const std::string& text, clang::SourceLocation where) {
    if (found_.sources().size() >= max_sources)
      fail(where, fmt::format("a snippet may summarise at most {} values", max_sources));
    const auto named = functions_.find(text);
    if (named == functions_.end()) {
      const RecordModel::Value* value = column_named(text, where);
      const std::string access = without_record(text);
      return {{access, "r." + access}, {std::nullopt, value != nullptr ? access : ""}};
    }
    const clang::FunctionDecl& function = *named->second;
    if (context_.model.find_member(text) != nullptr) {
      context_.report.warning(offset_of(where), "this summarises the function '" + text +
                                                    "'; the input's column is r." + text);
    }
    const Reach reach = reach_of(function);
    const Source source{as_record_function(function)};
    if (!source.function)
      fail(where, "'" + text + "' must take one record and return a number or a bool");
    if (!reach.words.empty()) {
      fail(reach.words[0]->getBeginLoc(),
           "'" + text + "' is summarised, so it cannot use a feature itself");
    }
    Summarised summarised{text, reach.fingerprint()};
    for (const clang::ValueDecl* declaration : reach.declarations) {
      const auto parameter =
          std::ranges::find(roles_.parameters, declaration->getName().str(), &Parameter::name);
      if (parameter != roles_.parameters.end())
        summarised.parameters.push_back(parameter - roles_.parameters.begin());
    }
    // Clang would leave out a static function that nothing calls.
    if (!ast_.getDiagnostics().hasErrorOccurred()) generator_.GetAddrOfGlobal(&function, false);
    return {summarised, source};
  }

  uint32_t index_in(std::vector<Summarised>& known, std::vector<Source>& sources,
                    const clang::CallExpr& call) {
    refuse_local(call, text_argument(call, 1));
    auto [summarised, source] = resolve(text_argument(call, 1), call.getBeginLoc());
    const uint32_t index =
        std::ranges::find(known, summarised.fingerprint, &Summarised::fingerprint) - known.begin();
    if (index == known.size()) {
      known.push_back(std::move(summarised));
      sources.push_back(std::move(source));
    }
    return index;
  }

  /// The stagers need a quantile's level when they have no record, so an expression that is not
  /// constant is compiled as a function of its own.
  Level level_of(const clang::Expr& expression, int64_t place, std::string& text) {
    const clang::SourceLocation where = expression.getExprLoc();
    if (llvm::APFloat constant(0.0); expression.EvaluateAsFloat(constant, ast_)) {
      const double level = constant.convertToDouble();
      if (!(level >= 0 && level <= 1))
        fail(where, "a quantile's level is from 0 to 1, so 99% is 0.99");
      text = fmt::to_string(level);
      return {std::nullopt, level};
    }
    llvm::raw_string_ostream stream(text);
    expression.printPretty(stream, nullptr, ast_.getPrintingPolicy());
    const Reach reach(expression);
    const bool reads_local =
        std::ranges::any_of(statements_under(&expression), [](const clang::Stmt* statement) {
          const auto* reference = llvm::dyn_cast<clang::DeclRefExpr>(statement);
          return llvm::isa<clang::StmtExpr>(statement) ||
                 (reference != nullptr &&
                  reference->getDecl()->getParentFunctionOrMethod() != nullptr);
        });
    if (reads_local || reach.reads_step || !reach.words.empty()) {
      fail(where,
           "a quantile's level may use only constants and PARAMs; a STEER function can set a PARAM "
           "from features");
      return {};
    }
    const std::string name = fmt::format("__js_level_{}", place);
    const clang::QualType type = ast_.getFunctionType(ast_.DoubleTy, {}, {});
    auto* function = clang::FunctionDecl::Create(
        ast_, ast_.getTranslationUnitDecl(), where, where, &ast_.Idents.get(name), type,
        ast_.getTrivialTypeSourceInfo(type), clang::SC_None);
    clang::Stmt* result =
        clang::ReturnStmt::Create(ast_, where, const_cast<clang::Expr*>(&expression), nullptr);
    function->setBody(clang::CompoundStmt::Create(ast_, {result}, {}, where, where));
    generator_.HandleTopLevelDecl(clang::DeclGroupRef(function));
    return {RoleFunction{name, name}};
  }

  void add_feature(const clang::CallExpr& call, int64_t place, bool steers) {
    const std::string word = text_argument(call, 2);
    if (word == "kept" && !steers)
      return fail(call.getBeginLoc(), "only a STEER function can use global_kept()");
    if (!found_.feature_at.contains(place)) {
      Feature feature{static_cast<Feature::Kind>(std::ranges::find(Feature::words, word) -
                                                 Feature::words.begin()),
                      0, true};
      std::string of;
      if (feature.has_subject()) {
        feature.subject = index_in(uses_.subjects, found_.subjects, call);
        of = uses_.subjects[feature.subject].name;
        // A FIELD may be named after the column that it replaces.
        if (!found_.subjects[feature.subject].function && functions_.contains(of)) of = "r." + of;
      }
      std::string text;
      const Level level = feature.kind == Feature::Kind::quantile
                              ? level_of(*call.getArg(3), place, text)
                              : Level{};
      const std::string name =
          fmt::format("global_{}({}{}{})", word, of, text.empty() ? "" : ", ", text);
      const size_t index =
          std::ranges::find(found_.feature_names, name) - found_.feature_names.begin();
      found_.feature_at[place] = index;
      if (index == uses_.features.size()) {
        uses_.features.push_back(feature);
        found_.feature_names.push_back(name);
        found_.levels.push_back(level);
      }
    }
    uses_.features[found_.feature_at[place]].only_steers &= steers;
  }

  void add_sites(const clang::CallExpr& call, int64_t place) {
    const std::vector<std::string> axes = context_.model.axes();
    if (axes.empty())
      report_missing(call.getBeginLoc(),
                     "near() needs coordinates, and there is no column x, y or z");
    roles_.members_read.insert(axes.begin(), axes.end());
    found_.sites_at[place] = index_in(uses_.sites, found_.sites, call);
  }

  void add_ids(const clang::CallExpr& call) {
    const clang::SourceLocation where = call.getBeginLoc();
    const auto& values = context_.model.values();
    const auto value = std::ranges::find(values, without_record(text_argument(call, 1)),
                                         &RecordModel::Value::access);
    if (value == values.end() || is_float(value->column.type)) {
      return fail(where, "kept_before() takes a column of integers, as in kept_before(r.id)");
    }
    if (!uses_.id_column.empty() && uses_.id_column != value->column.name) {
      fail(where,
           "kept_before() can follow one column, and follows '" + uses_.id_column + "' already");
    }
    roles_.members_read.insert(value->member);
    uses_.id_column = value->column.name;
    found_.id_access = value->access;
  }

  void add_histogram(const clang::FunctionDecl& bounds) {
    for (const auto* note : bounds.specific_attrs<clang::AnnotateAttr>()) {
      std::string text = note->getAnnotation().str();
      std::erase(text, ' ');
      if (!text.starts_with('=')) continue;
      const auto [quoted, of] = llvm::StringRef(text).drop_front().split('=');
      const std::string name = quoted.trim('"').str();
      if (to_identifier(name) != name || llvm::is_contained(uses_.histograms, name)) {
        fail(bounds.getLocation(), "a HISTOGRAM needs a name of its own, of letters, digits and _");
      }
      uses_.histograms.push_back(name);
      found_.histograms.push_back(resolve(of.str(), bounds.getLocation()).second);
      found_.bounds.push_back(
          {bounds.getNameAsString(), fmt::format("__js_bounds_{}", found_.bounds.size())});
    }
  }

  clang::ASTContext& ast_;
  const SnippetContext& context_;
  clang::CodeGenerator& generator_;
  Roles& roles_;
  FeatureRoles& found_;
  FeatureUses& uses_;
  std::map<std::string, const clang::FunctionDecl*> functions_;
};

}  // namespace

void collect_features(clang::ASTContext& ast, const SnippetContext& context,
                      clang::CodeGenerator& generator) {
  FeatureCollector(ast, context, generator).run();
}

}  // namespace jitstager::jit
