// Finds the global features, histograms, profiles and alerts that a snippet's roles use.
#include <clang/AST/Attr.h>
#include <clang/CodeGen/ModuleBuilder.h>
#include <fmt/format.h>

#include "jit/frontend/ast.hpp"
#include "jit/frontend/inspection.hpp"
#include "jit/frontend/sources.hpp"

namespace jitstager::jit {
namespace {

std::string text_argument(const clang::CallExpr& call, unsigned index) {
  return llvm::cast<clang::StringLiteral>(call.getArg(index)->IgnoreImpCasts())->getString().str();
}

/// The text after `key` in one of the annotations that HISTOGRAM and PROFILE make.
std::optional<std::string> annotation(const clang::FunctionDecl& function, llvm::StringRef key) {
  for (const auto* note : function.specific_attrs<clang::AnnotateAttr>()) {
    if (llvm::StringRef text = note->getAnnotation(); text.consume_front(key)) return text.str();
  }
  return std::nullopt;
}

class FeatureCollector {
 public:
  FeatureCollector(clang::ASTContext& ast, const SnippetContext& context,
                   clang::CodeGenerator& generator)
      : ast_(ast),
        context_(context),
        generator_(generator),
        sources_(ast, context, generator),
        roles_(context.roles),
        found_(roles_.features),
        uses_(found_.needs) {}

  void run() {
    for (const clang::FunctionDecl* function : sources_.functions()) {
      if (has_role(*function, "HISTOGRAM")) add_histogram(*function);
      if (has_role(*function, "PROFILE")) add_profile(*function);
      for (const char* role : {"FILTER", "FIELD", "BATCH", "HISTOGRAM", "PROFILE", "STEER",
                               "SERIES", "SCHEDULE", "PAIR", "TRIGGER"}) {
        if (has_role(*function, role)) follow(*function, role);
      }
    }
    uses_.has_trigger = roles_.trigger.has_value();
    uses_.has_steer = roles_.steer.has_value();
    uses_.steers_parameters = uses_.has_steer && !roles_.parameters.empty();
    for (const RoleFunction& series : roles_.series) uses_.series.push_back(series.name);
    if (roles_.weight && (!uses_.features.empty() || !uses_.side_columns().empty())) {
      std::tie(uses_.weight, found_.weight) = sources_.resolve(
          roles_.weight->name, sources_.find_function(roles_.weight->name)->getLocation());
    }
    add_summarised_words();
  }

 private:
  void fail(clang::SourceLocation where, const std::string& why) { sources_.fail(where, why); }

  void follow(const clang::FunctionDecl& function, const std::string& role) {
    const Reach reach = sources_.reach_of(function);
    for (const clang::CallExpr* call : reach.record_words) {
      if (role != "FILTER" && role != "FIELD" && role != "BATCH")
        fail(call->getBeginLoc(),
             "this word is about a record of the step, so a " + role + " cannot use it");
      add_record_word(*call);
    }
    for (const clang::CallExpr* call : reach.words) {
      const llvm::StringRef name = call->getDirectCallee()->getName();
      const int64_t place = call->getArg(0)->EvaluateKnownConstInt(ast_).getExtValue();
      if (name == "__js_alert" || name == "__js_stop") {
        if (role != "STEER")
          fail(call->getBeginLoc(), "only a STEER function can use alert() and stop()");
        add_alert(*call, place);
      } else if (role == "SCHEDULE") {
        fail(call->getBeginLoc(), "a SCHEDULE function sees no records, and so no features");
      } else if (role == "PAIR") {
        fail(call->getBeginLoc(),
             "a PAIR function cannot use features; give it a FIELD or a PARAM");
      } else if (name == "__js_global" || name == "__js_covariance") {
        add_feature(*call, place, role);
      } else if (role != "FILTER" && role != "FIELD" && role != "BATCH") {
        fail(call->getBeginLoc(),
             "near() and kept_before() are about a record, and a " + role + " has none here");
      } else if (name == "__js_is_near") {
        add_sites(*call, place);
      } else {
        add_ids(*call);
      }
    }
  }

  static std::string word_of(const clang::CallExpr& call) {
    return call.getDirectCallee()->getName() == "__js_listed" ? "listed" : text_argument(call, 1);
  }

  /// Follows the words that F uses, as in global_max(displacement(r)).
  void add_summarised_words() {
    for (const clang::CallExpr* call : sources_.take_record_words()) {
      if (word_of(*call) == "top") fail(call->getBeginLoc(), "what is summarised cannot use top()");
      add_record_word(*call);
    }
  }

  void add_record_word(const clang::CallExpr& call) {
    const int64_t place = call.getArg(0)->EvaluateKnownConstInt(ast_).getExtValue();
    const clang::SourceLocation where = call.getBeginLoc();
    const std::string word = word_of(call);
    uses_.lists_ids |= word == "listed";
    if (word == "listed" || found_.given_at.contains(place)) return;
    GivenValue given{static_cast<GivenValue::Kind>(std::ranges::find(GivenValue::words, word) -
                                                   GivenValue::words.begin())};
    found_.given_at[place] = 0;
    if (given.remembers()) {
      const RecordModel::Value* id = context_.model.find_value("id");
      if (id == nullptr || is_float(id->column.type) || id->column.type == wire::Type::text)
        sources_.report_missing(
            where,
            word + "() follows each record by its id, and there is no such column of integers");
    }
    if (word == "displacement" && uses_.unwrapping.positions.empty()) add_positions(where);
    if (word != "displacement" && word != "is_new") {
      const std::vector<const clang::CallExpr*> earlier = sources_.take_record_words();
      given.subject = add_subject(text_argument(call, 2), where, &call);
      for (const clang::CallExpr* inner : sources_.take_record_words()) {
        if (word_of(*inner) == "top" || (given.remembers() && word_of(*inner) != "listed"))
          return fail(where, "the F of " + word + "() cannot use " + word_of(*inner) + "()");
        add_record_word(*inner);
      }
      for (const clang::CallExpr* other : earlier) {
        if (word_of(*other) == "top")
          fail(other->getBeginLoc(), "what is summarised cannot use top()");
        add_record_word(*other);
      }
    }
    if (word == "top") {
      std::string text;
      const Level level = level_of(*call.getArg(4), place, text, "the fraction of top()");
      given.feature =
          index_of({.kind = Feature::Kind::top, .subject = given.subject, .is_for_records = true},
                   fmt::format("top({}, {})", name_of_subject(given.subject), text), level);
    }
    found_.given_at[place] = std::ranges::find(uses_.given, given) - uses_.given.begin();
    if (found_.given_at[place] == uses_.given.size()) uses_.given.push_back(given);
    if (uses_.given.size() >= GivenValue::most)
      fail(where, fmt::format("a snippet may use top() and remember values in at most {} ways",
                              GivenValue::most - 1));
  }

  void add_positions(clang::SourceLocation where) {
    std::vector<std::string> axes = context_.model.axes();
    if (axes.empty() || axes[0] != "x" || (axes.size() == 2 && axes[1] != "y"))
      return sources_.report_missing(
          where,
          "displacement() needs the coordinates x, y and z, or the first one or two of them");
    const auto all_have = [&](const char* form) {
      return std::ranges::all_of(axes, [&](const std::string& axis) {
        return sources_.find_column(fmt::format(fmt::runtime(form), axis)) != nullptr;
      });
    };
    Unwrapping& unwrapping = uses_.unwrapping;
    unwrapping.is_given = all_have("{}u");
    const bool has_images = !unwrapping.is_given && all_have("i{}");
    for (const std::string& axis : axes) {
      unwrapping.positions.push_back(
          add_subject(fmt::format("r.{}{}", axis, unwrapping.is_given ? "u" : ""), where));
      if (has_images) unwrapping.images.push_back(add_subject("r.i" + axis, where));
    }
  }

  uint32_t index_of(const Feature& feature, const std::string& name, const Level& level) {
    const size_t index =
        std::ranges::find(found_.feature_names, name) - found_.feature_names.begin();
    if (index == uses_.features.size()) {
      uses_.features.push_back(feature);
      found_.feature_names.push_back(name);
      found_.levels.push_back(level);
    }
    return index;
  }

  static uint32_t index_in(std::vector<Summarised>& known, std::vector<Source>& sources,
                           std::pair<Summarised, Source> found) {
    const uint32_t index =
        std::ranges::find(known, found.first.fingerprint, &Summarised::fingerprint) - known.begin();
    if (index == known.size()) {
      known.push_back(std::move(found.first));
      sources.push_back(std::move(found.second));
    }
    return index;
  }

  uint32_t add_subject(const std::string& text, clang::SourceLocation where,
                       const clang::CallExpr* call = nullptr) {
    return index_in(uses_.subjects, found_.subjects, sources_.resolve(text, where, call));
  }

  std::string name_of_subject(uint32_t subject) const {
    const std::string& name = uses_.subjects[subject].name;
    // A FIELD may be named after the column that it replaces.
    const bool is_hidden =
        !found_.subjects[subject].function && sources_.find_function(name) != nullptr;
    return is_hidden ? "r." + name : name;
  }

  /// The stagers need a quantile's level when they have no record, so an expression that is not
  /// constant is compiled as a function of its own.
  Level level_of(const clang::Expr& expression, int64_t place, std::string& text,
                 const std::string& what = "a quantile's level") {
    const clang::SourceLocation where = expression.getExprLoc();
    if (llvm::APFloat constant(0.0); expression.EvaluateAsFloat(constant, ast_)) {
      const double level = constant.convertToDouble();
      if (!(level >= 0 && level <= 1)) fail(where, what + " is from 0 to 1, so 99% is 0.99");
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
      fail(where, what +
                      " may use only constants and PARAMs; a STEER function can set a PARAM "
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

  void add_feature(const clang::CallExpr& call, int64_t place, const std::string& role) {
    const std::string word = text_argument(call, 2);
    const clang::SourceLocation where = call.getBeginLoc();
    if (word == "kept" && role != "STEER" && role != "SERIES" && role != "TRIGGER")
      return fail(where, "only a STEER function can use global_kept(), or a SERIES or TRIGGER");
    if (!found_.feature_at.contains(place)) {
      Feature feature{static_cast<Feature::Kind>(std::ranges::find(Feature::words, word) -
                                                 Feature::words.begin())};
      std::string of;
      if (feature.has_subject()) {
        feature.subject = add_subject(text_argument(call, 1), where, &call);
        of = name_of_subject(feature.subject);
      }
      std::string text;
      if (feature.kind == Feature::Kind::cov) {
        feature.second_subject = add_subject(text_argument(call, 3), where, &call);
        text = name_of_subject(feature.second_subject);
      }
      const Level level = feature.kind == Feature::Kind::quantile
                              ? level_of(*call.getArg(3), place, text)
                              : Level{};
      const std::string name =
          fmt::format("global_{}({}{}{})", word, of, text.empty() ? "" : ", ", text);
      found_.feature_at[place] = index_of(feature, name, level);
    }
    Feature& feature = uses_.features[found_.feature_at[place]];
    feature.is_for_steer |= role == "STEER";
    feature.is_for_profile |= role == "PROFILE";
    feature.is_for_records |=
        role != "STEER" && role != "PROFILE" && role != "SERIES" && role != "TRIGGER";
  }

  void add_alert(const clang::CallExpr& call, int64_t place) {
    if (call.getNumArgs() == 1) {
      found_.alert_at[place] = FeatureUses::stop_bit;
      return;
    }
    const auto* literal =
        llvm::dyn_cast<clang::StringLiteral>(call.getArg(1)->IgnoreParenImpCasts());
    if (literal == nullptr || !literal->isOrdinary() || literal->getLength() == 0 ||
        literal->getString().contains('\0'))
      return fail(call.getBeginLoc(), "alert() takes a text in quotes, as in alert(\"too hot\")");
    const std::string text = literal->getString().str();
    found_.alert_at[place] = std::ranges::find(uses_.alerts, text) - uses_.alerts.begin();
    if (found_.alert_at[place] == uses_.alerts.size()) uses_.alerts.push_back(text);
    if (uses_.alerts.size() > FeatureUses::stop_bit) {
      fail(call.getBeginLoc(),
           fmt::format("a snippet may have at most {} different alerts", FeatureUses::stop_bit));
    }
  }

  void read_position() {
    for (const std::string& axis : context_.model.axes()) roles_.members_read.insert(axis);
  }

  void add_sites(const clang::CallExpr& call, int64_t place) {
    if (context_.model.axes().empty())
      sources_.report_missing(call.getBeginLoc(),
                              "near() needs coordinates, and there is no column x, y or z");
    read_position();
    found_.sites_at[place] =
        index_in(uses_.sites, found_.sites,
                 sources_.resolve(text_argument(call, 1), call.getBeginLoc(), &call));
  }

  void add_ids(const clang::CallExpr& call) {
    const clang::SourceLocation where = call.getBeginLoc();
    const RecordModel::Value* value = sources_.find_column(text_argument(call, 1));
    if (value == nullptr || is_float(value->column.type)) {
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

  std::string name_of(const clang::FunctionDecl& bounds, const std::string& role,
                      const std::vector<std::string>& taken) {
    std::string name = llvm::StringRef(annotation(bounds, "name=").value()).trim('"').str();
    std::erase(name, ' ');
    if (to_identifier(name) != name || llvm::is_contained(taken, name))
      fail(bounds.getLocation(),
           "a " + role + " needs a name of its own, of letters, digits and _");
    return name;
  }

  void add_histogram(const clang::FunctionDecl& bounds) {
    uses_.histograms.push_back(name_of(bounds, "HISTOGRAM", uses_.histograms));
    found_.histograms.push_back(
        sources_.resolve(annotation(bounds, "of=").value(), bounds.getLocation()).second);
    found_.bounds.push_back(
        {bounds.getNameAsString(), fmt::format("__js_bounds_{}", found_.bounds.size())});
  }

  void add_profile(const clang::FunctionDecl& bounds) {
    const clang::SourceLocation where = bounds.getLocation();
    std::vector<std::string> taken(uses_.profiles.size());
    std::ranges::transform(uses_.profiles, taken.begin(), &ProfileUse::name);
    ProfileRole profile{
        {bounds.getNameAsString(), fmt::format("__js_profile_{}", uses_.profiles.size())}};
    for (const char* key : {"first=", "second="}) {
      const std::optional<std::string> text = annotation(bounds, key);
      if (!text) continue;
      const Source& axis = profile.axes.emplace_back(sources_.resolve(*text, where).second);
      if (llvm::is_contained(context_.model.axes(), axis.access)) read_position();
    }
    uses_.profiles.push_back({name_of(bounds, "PROFILE", taken),
                              add_subject(annotation(bounds, "of=").value(), where),
                              static_cast<uint32_t>(profile.axes.size())});
    found_.profiles.push_back(std::move(profile));
    check_constant_bins(bounds);
  }

  /// Bins that are not constant are checked for each step, by jit/setup.cpp.
  void check_constant_bins(const clang::FunctionDecl& bounds) {
    const std::vector<clang::Stmt*> all = statements_under(bounds.getBody());
    const auto& list = *llvm::cast<clang::InitListExpr>(*std::ranges::find_if(
        all,
        [](const clang::Stmt* statement) { return llvm::isa<clang::InitListExpr>(statement); }));
    std::vector<double> bins;
    for (unsigned at = 2; at < list.getNumInits(); at += 3) {
      if (llvm::APFloat constant(0.0); list.getInit(at)->EvaluateAsFloat(constant, ast_))
        bins.push_back(constant.convertToDouble());
    }
    if (const std::string why = uses_.profiles.back().objection_to(bins); !why.empty())
      fail(bounds.getLocation(), why);
  }

  clang::ASTContext& ast_;
  const SnippetContext& context_;
  clang::CodeGenerator& generator_;
  SourceFinder sources_;
  Roles& roles_;
  FeatureRoles& found_;
  FeatureUses& uses_;
};

}  // namespace

void collect_features(clang::ASTContext& ast, const SnippetContext& context,
                      clang::CodeGenerator& generator) {
  FeatureCollector(ast, context, generator).run();
}

}  // namespace jitstager::jit
