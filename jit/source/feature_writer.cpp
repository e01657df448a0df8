#include "jit/source/feature_writer.hpp"

#include <fmt/format.h>

namespace jitstager::jit {
namespace {

class FeatureWriter {
 public:
  FeatureWriter(const RecordModel& model, const Roles& roles, size_t first_side)
      : model_(model),
        roles_(roles),
        found_(roles.features),
        uses_(found_.needs),
        sides_(uses_.side_columns()),
        first_side_(first_side) {}

  std::string write() {
    for (const Source& source : found_.sources()) {
      if (source.function) text_ += declare(*source.function);
    }
    write_words();
    write_summary_pass();
    write_kept();
    write_sites();
    write_tasks();
    return text_;
  }

 private:
  template <class... Arguments>
  void line(fmt::format_string<Arguments...> format, Arguments&&... arguments) {
    text_ += fmt::format(format, std::forward<Arguments>(arguments)...) + '\n';
  }

  std::string side(size_t column) const {
    return fmt::format("(({} *)output[{}])", c_type(sides_[column].type), first_side_ + column);
  }
  std::string argument(size_t after_parameters) const {
    return parameter_symbol(roles_.parameters.size() + after_parameters);
  }
  static std::string value_of(const Source& source) {
    return fmt::format("SUMMARISED({})",
                       source.function ? source.function->symbol + "(r)" : "r." + source.access);
  }

  std::string bin_of(const Source& axis, size_t bounds) const {
    const bool is_coordinate = axis.access == "x" || axis.access == "y" || axis.access == "z";
    return fmt::format("bin_of({}, {}, {}, {})",
                       is_coordinate ? fmt::format("SUMMARISED(wrapped({}, {}))",
                                                   axis.access[0] - 'x', model_.position())
                                     : value_of(axis),
                       argument(bounds), argument(bounds + 1), argument(bounds + 2));
  }

  void write_words() {
    std::string slots;
    for (const auto& [place, slot] : found_.given_at)
      slots += fmt::format("place == {} ? {} : ", place, slot);
    line("int __js_slot(int place) {{ return {}0; }}", slots);
    std::string bits;
    for (const auto& [place, bit] : found_.alert_at)
      bits += fmt::format("place == {} ? {} : ", place, bit);
    line("void __js_note_alert(int place) {{ call->alerts |= 1ULL << ({}0); }}", bits);
    std::string values;
    for (const auto& [place, feature] : found_.feature_at)
      values += fmt::format("place == {} ? {} : ", place, argument(feature));
    line("double __js_feature(int place) {{ return {}NAN; }}", values);
    std::string sites;
    for (const auto& [place, index] : found_.sites_at)
      sites += fmt::format("place == {} ? {} : ", place, index);
    line("bool __js_has_too_many_sites(int place) {{ return !(call->searchable >> ({}0) & 1); }}",
         sites);
    line("int __js_near(int place, double x, double y, double z, double radius) {{");
    line("  return call->is_near(call->host, {}0, x, y, z, radius);", sites);
    line("}}");
  }

  void write_summary_pass() {
    std::string parameters;
    std::string arguments;
    for (size_t c = 0; c < uses_.ids(); ++c) {
      parameters += fmt::format(", {} *restrict side{}", c_type(sides_[c].type), c);
      arguments += fmt::format(", {} + (first)", side(c));
    }
    line(
        "/* Runs the summarised functions on `n` records, unless they start with the fault "
        "`given`.");
    line("   Returns the union of their faults. */");
    line("INLINE int summarise(long long first, int n, int given{}) {{", parameters);
    line("  int faults = given;");
    line("  VECTOR for (int k = 0; k < (SUMMARISES ? n : 0); k++) {{");
    line("    const record r = load(first + k);");
    line("    int fault = 0;");
    line("    const double weight = {};", found_.weight ? value_of(*found_.weight) : "1");
    line("    const bool counts = weight > 0 && weight < __builtin_inf();");
    if (found_.weight) line("    side{}[k] = counts ? weight : 0;", *uses_.weights());
    // Adding zero makes -0.0 into 0.0, as a Sample needs.
    for (size_t s = 0; s < found_.subjects.size(); ++s)
      line("    side{}[k] = {} + 0.0;", s, value_of(found_.subjects[s]));
    for (size_t h = 0; h < found_.histograms.size(); ++h) {
      const size_t lo = uses_.histogram_bounds(h);
      line("    side{}[k] = slot_of({}, {}, {}, {});", uses_.first_histogram() + h,
           value_of(found_.histograms[h]), argument(lo), argument(lo + 1), argument(lo + 2));
    }
    for (size_t p = 0; p < found_.profiles.size(); ++p) {
      const std::vector<Source>& axes = found_.profiles[p].axes;
      const size_t bounds = uses_.profile_bounds(p);
      std::string bin = bin_of(axes[0], bounds);
      if (axes.size() > 1)
        bin = fmt::format("bin_of_two({}, {}, {})", bin, bin_of(axes[1], bounds + 3),
                          argument(bounds + 5));
      line("    side{}[k] = {};", uses_.first_profile() + p, bin);
    }
    for (size_t s = 0; s < found_.sites.size(); ++s) {
      line("    side{}[k] = counts & __builtin_islessgreater({}, 0);", uses_.first_sites() + s,
           value_of(found_.sites[s]));
    }
    line("    faults |= fault;");
    line("  }}");
    line("  return faults;");
    line("}}");
    line("#define SUMMARISE(first, n, given) summarise(first, n, given{})", arguments);
  }

  void write_kept() {
    line("INLINE void note_kept(long long i, long long row) {{");
    for (size_t h = 0; h < uses_.histograms.size(); ++h)
      line("  {}[i] = -1;", side(uses_.first_histogram() + h));
    if (!uses_.id_column.empty())
      line("  {}[row] = load(i).{};", side(uses_.ids()), found_.id_access);
    if (uses_.kept_rows()) line("  {}[row] = i;", side(*uses_.kept_rows()));
    line("}}");
  }

  void write_sites() {
    line("INLINE void report_sites(long long count) {{");
    for (size_t s = 0; s < uses_.sites.size(); ++s) {
      line("  SCALAR for (long long i = 0; i < count; i++) {{");
      line("    if (!{}[i]) continue;", side(uses_.first_sites() + s));
      line("    const record r = load(i);");
      line("    call->found_site(call->host, {}, {});", s, model_.position());
      line("  }}");
    }
    line("}}");
  }

  void write_tasks() {
    std::vector<std::string> expressions;
    for (const Level& level : found_.levels) {
      if (level.function) line("double {}(void);", level.function->symbol);
      expressions.push_back(level.function ? level.function->symbol + "()"
                                           : fmt::format("{:a}", level.constant));
    }
    const auto add_bounds = [&](const RoleFunction& bounds, size_t axes) {
      line("double {}(int which);", bounds.symbol);
      for (size_t which = 0; which < 3 * axes; ++which)
        expressions.push_back(fmt::format("{}({})", bounds.symbol, which));
    };
    for (const RoleFunction& bounds : found_.bounds) add_bounds(bounds, 1);
    for (const ProfileRole& profile : found_.profiles)
      add_bounds(profile.bounds, profile.axes.size());
    std::vector<RoleFunction> measures = roles_.series;
    if (roles_.trigger) measures.push_back(*roles_.trigger);
    for (const RoleFunction& series : measures)
      line("{} {}(void);", series.is_bool ? "bool" : c_type(series.type), series.symbol);
    if (roles_.steer) line("void {}(void);", roles_.steer->symbol);
    if (roles_.schedule) line("bool {}(struct KernelRequest q);", roles_.schedule->symbol);

    line("INLINE bool run_aside(int task, double *results) {{");
    line("  if (task < task_evaluate || task == task_pairs) return false;");
    line("  const int given = 0;");
    line("  int fault = 0;");
    for (size_t e = 0; e < expressions.size(); ++e) {
      line("  if (task == task_evaluate) results[{}] = SUMMARISED({});", e, expressions[e]);
    }
    for (size_t s = 0; s < measures.size(); ++s) {
      line("  if (task == task_series) results[{}] = ONE_NAN(SUMMARISED({}()));", s,
           measures[s].symbol);
    }
    if (roles_.steer) {
      line("  if (task == task_steer) {{");
      line("    {}();", roles_.steer->symbol);
      for (size_t p = 0; p < roles_.parameters.size(); ++p) {
        const std::string symbol = parameter_symbol(p);
        if (is_float(roles_.parameters[p].type)) line("    {0} = ONE_NAN({0});", symbol);
        line("    memcpy(results + {0}, &{1}, sizeof {1});", p, symbol);
      }
      line("  }}");
    }
    if (roles_.schedule)
      line("  if (task == task_schedule) *results = {}(*call->request);", roles_.schedule->symbol);
    line("  call->first_fault = fault ? fault : __js_fault;");
    line("  return true;");
    line("}}");
  }

  const RecordModel& model_;
  const Roles& roles_;
  const FeatureRoles& found_;
  const FeatureUses& uses_;
  wire::Schema sides_;
  size_t first_side_;
  std::string text_;
};

}  // namespace

std::string declare(const RoleFunction& function) {
  return fmt::format("{} {}(record r); /* {} */\n",
                     function.is_bool ? "bool" : c_type(function.type), function.symbol,
                     to_identifier(function.name));
}

std::string write_features(const RecordModel& model, const Roles& roles, size_t first_side) {
  return FeatureWriter(model, roles, first_side).write();
}

}  // namespace jitstager::jit
