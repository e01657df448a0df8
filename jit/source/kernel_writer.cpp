// The part of a kernel that depends on the plan. kernel_start.c.in comes before it, and
// kernel_loops.c.in, which holds the strategies, after.
#include "jit/source/kernel_writer.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <map>

#include "jit/source/feature_writer.hpp"
#include "jit/source/words.hpp"

namespace jitstager::jit {
namespace {

constexpr std::string_view call_text =
#include <kernel_call.h.inc>
    ;
constexpr std::string_view start_text =
#include <kernel_start.c.in.inc>
    ;
constexpr std::string_view loops_text =
#include <kernel_loops.c.in.inc>
    ;

constexpr size_t narrow_columns = 32;

class KernelWriter {
 public:
  KernelWriter(const KernelPlan& plan, const RecordModel& model, const Roles& roles,
               const std::vector<Output>& outputs)
      : plan_(plan), model_(model), roles_(roles), outputs_(outputs) {
    for (const wire::Access& access : plan.layout.access) strides_[access.array] = access.stride;
    for (const Output& output : outputs) {
      widths_.push_back(width(output.column.type));
      if (output.value != nullptr && !is_copy(output)) note_read(*output.value);
    }
    for (const RecordModel::Value& value : model.values()) {
      if (roles.reads_whole_record || roles.members_read.contains(value.member)) note_read(value);
    }
  }

  KernelSource write() {
    write_constants();
    text_ += call_text;
    text_ += model_.declarations();
    text_ += start_text;
    write_tables();
    write_snippet_interface();
    write_load();
    write_passes();
    write_tests();
    write_fields();
    text_ += write_features(model_, roles_, outputs_.size());
    text_ += loops_text;
    return {text_, column_uses()};
  }

 private:
  std::vector<ColumnUse> column_uses() const {
    std::vector<ColumnUse> uses(plan_.layout.columns.size());
    for (const RecordModel::Value& value : model_.values()) {
      if (value.input && members_read_.contains(value.member)) uses[*value.input].is_loaded = true;
    }
    for (size_t o = 0; o < outputs_.size(); ++o) {
      if (is_copy(outputs_[o])) uses[*outputs_[o].value->input].copied_to.push_back(o);
    }
    return uses;
  }

  template <class... Arguments>
  void line(fmt::format_string<Arguments...> format, Arguments&&... arguments) {
    text_ += fmt::format(format, std::forward<Arguments>(arguments)...);
    text_ += '\n';
  }

  bool is_copy(const Output& output) const {
    return output.value != nullptr && output.value->input &&
           plan_.layout.access[*output.value->input].scale == 1;
  }

  /// Stages count only if they have each test once, as they may have been chosen for another
  /// layout.
  bool is_staged() const {
    uint64_t sum = 0;
    uint64_t all = 0;
    for (const uint32_t stage : plan_.stages) {
      sum += stage;
      all |= stage;
    }
    return sum == all && all > 0 && all + 1 == uint64_t{1} << roles_.tests.functions.size();
  }

  void note_read(const RecordModel::Value& value) {
    members_read_.insert(value.member);
    for (const Word& word : find_words(value.formula)) {
      if (word.is_member()) members_read_.emplace(word.text);
    }
  }

  void write_constants() {
    const size_t buffers = outputs_.size() + roles_.features.needs.side_columns().size();
    const size_t copies =
        std::ranges::count_if(outputs_, std::bind_front(&KernelWriter::is_copy, this));
    line("enum {{");
    line("  ARRAYS = {}, OUTPUTS = {}, COPIES = {},", strides_.size(), buffers, copies);
    line("  STORED = {}, WIDEST = {},", outputs_.size(),
         widths_.empty() ? 0 : std::ranges::max(widths_));
    line("  HAS_FILTER = {:d}, HAS_BATCH = {:d}, HAS_LOOPS = {:d}, SUMMARISES = {:d},",
         !roles_.filters.empty(), roles_.batch.has_value(), roles_.has_loops,
         !roles_.features.needs.is_empty());
    // No staging buffer is used for wide records, for which it would overflow the cache, or for an
    // array's cells, which come a few at a time.
    line("  HAS_PAIR = {:d}, HAS_STAGING = {:d},", roles_.pair.has_value(),
         outputs_.size() <= narrow_columns && plan_.op.array.empty());
    line("  HAS_TESTS = {:d}, STAGED = {:d}, TESTS_ARE_NEGATED = {:d}, PACKS_FIELDS = {:d},",
         !roles_.tests.functions.empty(), is_staged(), roles_.tests.are_negated,
         roles_.packs_fields && outputs_.size() <= narrow_columns);
    using enum wire::Strategy;
    line("  TWO_PASS = {:d}, SPARSE = {:d}, DENSE = {:d}, CLUSTERED = {:d},",
         plan_.strategy == two_pass, plan_.strategy == sparse, plan_.strategy == dense,
         plan_.strategy == clustered);
    line("  LOOP_BUDGET = {}, LOOP_REPORT_PERIOD = {}, RUNAWAY = {}, TEXT_SIZE = {},", loop_budget,
         loop_report_period, static_cast<int>(wire::FaultKind::runaway), sizeof(wire::Text));
    line("}};");
    write_each("ARRAY", strides_.size());
    write_each("COPY", copies);
    write_each("STORED", outputs_.size());
    write_each("OUTPUT", buffers);
  }

  /// Defines a macro that calls a function with each index below `count`, and any other arguments.
  /// The calls are written out, since unrolling such loops would make a compilation take a third
  /// longer. Wide records do get a loop, or compiling would take minutes.
  void write_each(std::string_view name, size_t count) {
    const auto call = [](const auto& index) {
      return fmt::format("f({} __VA_OPT__(,) __VA_ARGS__); ", index);
    };
    std::string calls;
    if (std::max(outputs_.size(), strides_.size()) > narrow_columns) {
      calls = fmt::format("_Pragma(\"nounroll\") for (int each = 0; each < {}; each++) {}", count,
                          call("each"));
    } else {
      for (size_t index = 0; index < count; ++index) calls += call(index);
    }
    line("#define EACH_{}(f, ...) do {{ {}}} while (0)", name, calls);
  }

  /// A constant expression for whether the first stage reads the array.
  std::string is_read_first(uint32_t array) const {
    std::string any = "0";
    for (size_t t = 0; is_staged() && t < roles_.tests.functions.size(); ++t) {
      for (const RecordModel::Value& value : model_.values()) {
        if ((plan_.stages[0] >> t & 1) == 0 || !value.input ||
            !members_read_.contains(value.member) ||
            plan_.layout.access[*value.input].array != array)
          continue;
        for (const int64_t offset : roles_.tests.offsets_read[t])
          any += fmt::format(" || __builtin_offsetof(record, {}) == {}", value.access, offset);
      }
    }
    return any;
  }

  void write_tables() {
    std::set<uint32_t> tested;
    std::set<uint32_t> used;
    const std::vector<ColumnUse> uses = column_uses();
    for (size_t c = 0; c < uses.size(); ++c) {
      const uint32_t array = plan_.layout.access[c].array;
      if (uses[c].is_loaded) tested.insert(array);
      if (uses[c].is_loaded || !uses[c].copied_to.empty()) used.insert(array);
    }
    line("static const int widths[] = {{{}}};", fmt::join(widths_, ", "));
    line("static const struct copy copies[] = {{");
    for (size_t o = 0; o < outputs_.size(); ++o) {
      if (!is_copy(outputs_[o])) continue;
      const wire::Access& access = plan_.layout.access[*outputs_[o].value->input];
      line("  {{.output = {}, .array = {}, .offset = {}, .size = {}}}, /* {} */", o, access.array,
           access.offset, width(outputs_[o].column.type), outputs_[o].value->access);
    }
    line("}};");
    line("static const struct array arrays[] = {{");
    for (const auto& [array, stride] : strides_) {
      line("  {{.stride = {}, .read = {:d}, .used = {:d}, .first = {}}},", stride,
           tested.contains(array), used.contains(array), is_read_first(array));
    }
    line("}};");
  }

  void write_snippet_interface() {
    for (const RoleFunction& function : roles_.filters) text_ += declare(function);
    for (const RoleFunction& function : roles_.fields) text_ += declare(function);
    if (roles_.batch) line("void {}(batch b);", roles_.batch->symbol);
    if (roles_.pair) line("bool {}(record a, record b, double distance);", roles_.pair->symbol);
    line("INLINE bool is_pair(record a, record b, double distance) {{ return {}; }}",
         roles_.pair ? roles_.pair->symbol + "(a, b, distance)" : "true");
    line("INLINE void run_batch(batch b) {{ {} }}",
         roles_.batch ? roles_.batch->symbol + "(b);" : "");

    const std::vector<std::string> names = roles_.argument_names();
    for (size_t a = 0; a < names.size(); ++a) {
      line("{} {}; /* {} */",
           a < roles_.parameters.size() ? c_type(roles_.parameters[a].type) : "double",
           parameter_symbol(a), to_identifier(names[a]));
    }
    line("INLINE void take_arguments(const char *arguments, const double *attributes) {{");
    for (size_t a = 0; a < names.size(); ++a) {
      const auto folded = plan_.folded.find(names[a]);
      line("  memcpy(&{0}, {1}, sizeof {0});", parameter_symbol(a),
           folded == plan_.folded.end() ? fmt::format("arguments + {}", 8 * a)
                                        : fmt::format("FOLDED({:#x})", folded->second));
    }
    for (size_t a = 0; a < model_.attributes().size(); ++a) {
      line("  __js_step.attr.{} = attributes[{}];", model_.attributes()[a], a);
    }
    line("}}");
  }

  void write_load() {
    const size_t given = roles_.features.needs.given.size();
    for (size_t g = 0; g < given; ++g) line("const double *given{};", g);
    line("INLINE void take_given_values(void) {{");
    for (size_t g = 0; g < given; ++g) line("  given{0} = call->given ? call->given[{0}] : 0;", g);
    line("}}");
    line("INLINE record load(long long i) {{");
    line("  record r;");
    line("  memset(&r, 0, sizeof r);");
    for (size_t g = 0; g < given; ++g)
      line("  if (given{0}) r.__js_given_values[{0}] = given{0}[i];", g);
    for (const RecordModel::Value& value : model_.values()) {
      if (!members_read_.contains(value.member)) continue;
      if (!value.input) {
        line("  r.{} = {};", value.access, value.formula);
        continue;
      }
      const wire::Access& access = plan_.layout.access[*value.input];
      line("  read_value(&r.{}, input[{}] + {} + i * {}, {}, {});", value.access, access.array,
           access.offset, access.stride, width(value.column.type), access.stride);
      if (access.scale != 1) line("  r.{0} = ONE_NAN(r.{0} * {1:a});", value.access, access.scale);
    }
    line("  return r;");
    line("}}");
  }

  void write_passes() {
    std::string all = "true";
    for (const RoleFunction& filter : roles_.filters) all += " && " + filter.symbol + "(r)";
    if (const FeatureUses& needs = roles_.features.needs; !needs.whole.empty())
      all = fmt::format("({}) | (r.__js_given_values[{}] != 0)", all, needs.given.size() - 1);
    line("INLINE bool passes(record r) {{ return {}; }}", all);
  }

  void write_tests() {
    const FilterTests& tests = roles_.tests;
    const auto all_of = [&tests](uint32_t stage) {
      std::string all = "1";
      for (size_t t = 0; t < tests.functions.size(); ++t)
        all += (stage >> t & 1) != 0 ? " & " + tests.functions[t].symbol + "(r)" : "";
      return all;
    };
    std::string any_check = "0";
    for (const RoleFunction& check : tests.checks) {
      text_ += declare(check);
      any_check += " | " + check.symbol + "(r)";
    }
    for (const RoleFunction& test : tests.functions) text_ += declare(test);
    line("INLINE int may_fault(record r) {{ return {}; }}", is_staged() ? any_check : "0");
    line("INLINE int first_stage(record r) {{ return {}; }}",
         all_of(is_staged() ? plan_.stages[0] : 0));
    line("INLINE int later_stages(long long first, int n) {{");
    for (size_t s = 1; is_staged() && s < plan_.stages.size(); ++s)
      line("  NARROW({});", all_of(plan_.stages[s]));
    line("  return n;");
    line("}}");
    line("INLINE int one_test(int test, long long first, int n) {{");
    for (size_t t = 0; t < tests.functions.size(); ++t)
      line("  if (test == {}) NARROW({});", t, all_of(1U << t));
    line("  return n;");
    line("}}");
  }

  /// The restrict parameters tell the vectoriser that new columns overlap nothing.
  void write_fields() {
    std::string parameters;
    std::string arguments;
    std::string evaluations;
    std::string stores;
    for (const RoleFunction& field : roles_.fields) {
      const auto output = std::ranges::find(outputs_, &field, &Output::field);
      if (output == outputs_.end()) continue;
      evaluations += fmt::format("    {} v{} = __js_fault ? 0 : {}(r);\n", c_type(field.type),
                                 output - outputs_.begin(), field.symbol);
    }
    for (size_t o = 0; o < outputs_.size(); ++o) {
      const Output& output = outputs_[o];
      if (is_copy(output)) continue;
      const std::string_view type = c_type(output.column.type);
      parameters += fmt::format(", {} *restrict out{}", type, o);
      arguments += fmt::format(", ({} *)output[{}] + (row)", type, o);
      std::string value =
          output.field != nullptr
              ? fmt::format("__js_fault ? {} : v{}", is_float(output.column.type) ? "NAN" : "0", o)
              : "r." + output.value->access;
      if (is_float(output.column.type)) value = fmt::format("ONE_NAN({})", value);
      stores += fmt::format("    out{}[k] = {};\n", o, value);
    }
    line(
        "/* Computes the new columns of `n` records, `first` plus each of `picks` or else each of");
    line("   0 to n - 1. They start with the fault `given`. Returns the union of their faults. */");
    line("INLINE int fields(long long first, const pick *picks, int n, int given{}) {{",
         parameters);
    line("  int faults = 0;");
    line("  VECTOR for (int k = 0; k < n; k++) {{");
    line("    const record r = load(first + (picks ? picks[k] : k));");
    line("    __js_fault = given;");
    line("{}{}    faults |= __js_fault;", evaluations, stores);
    line("  }}");
    line("  return faults;");
    line("}}");
    line("#define FIELDS(first, picks, n, given, row) fields(first, picks, n, given{})", arguments);
  }

  const KernelPlan& plan_;
  const RecordModel& model_;
  const Roles& roles_;
  const std::vector<Output>& outputs_;
  std::vector<size_t> widths_;
  std::map<uint32_t, int64_t> strides_;
  std::set<std::string, std::less<>> members_read_;
  std::string text_;
};

}  // namespace

KernelSource write_kernel(const KernelPlan& plan, const RecordModel& model, const Roles& roles,
                          const std::vector<Output>& outputs) {
  return KernelWriter(plan, model, roles, outputs).write();
}

}  // namespace jitstager::jit
