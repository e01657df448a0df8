// The module's entry point, and the order of a compilation's stages.
#include <fmt/format.h>
#include <llvm/Config/llvm-config.h>
#include <llvm/IR/DebugInfo.h>
#include <llvm/IR/DiagnosticHandler.h>
#include <llvm/IR/Module.h>
#include <llvm/IR/Verifier.h>
#include <llvm/Support/thread.h>
#include <llvm/Target/TargetMachine.h>
#include <llvm/Transforms/Utils/Cloning.h>
#include <xxhash.h>

#include "formats/posix/clock.hpp"
#include "formats/posix/error.hpp"
#include "formats/posix/process.hpp"
#include "jit/engine/linker.hpp"
#include "jit/engine/optimise.hpp"
#include "jit/engine/split_filters.hpp"
#include "jit/engine/target.hpp"
#include "jit/frontend/frontend.hpp"
#include "jit/sandbox/sandbox.hpp"
#include "jit/source/kernel_writer.hpp"
#include "jit/source/prelude.hpp"

namespace jitstager::jit {
namespace {

/// LLVM would print its remarks, such as a loop it could not unroll, on the simulation's stderr.
struct SilentDiagnostics : llvm::DiagnosticHandler {
  bool handleDiagnostics(const llvm::DiagnosticInfo& /*info*/) override { return true; }
};

Compilation internal_error(const std::string& details) {
  return Compilation::refusal(
      "internal error: JITStager wrote a kernel that is not valid. Please "
      "report this with the snippet.\n" +
      details);
}

Compilation rejection(const Report& report) {
  using enum Compilation::Outcome;
  return {.outcome = report.lacks_input() ? mismatch : refused, .diagnostics = report.text()};
}

void warn_if_without_effect(const KernelPlan& plan, const Roles& roles, Report& report) {
  if ((!roles.series.empty() || !roles.features.profiles.empty()) && roles.filters.empty() &&
      !roles.batch && plan.op.fields.empty() && plan.guess_columns) {
    report.warning({},
                   "nothing here rejects a record, so all are stored; `--fields none` stores "
                   "only the series and profiles");
  } else if (roles.functions().empty() && !plan.op.source.empty()) {
    report.warning({}, "there is no FILTER, FIELD or BATCH, so every record is kept as it is");
  } else if (!roles.features.bounds.empty() && roles.filters.empty() && !roles.batch) {
    report.warning(
        {}, "a HISTOGRAM counts the records that are not kept, and nothing here rejects any");
  }
}

std::vector<std::string> columns_behind(const std::set<std::string>& members,
                                        const RecordModel& model) {
  std::vector<std::string> names;
  for (const RecordModel::Value& value : model.values()) {
    if (members.contains(value.member))
      names.push_back((value.input ? model.values()[*value.input] : value).column.name);
  }
  return names;
}

/// The result of running the front end on a snippet.
struct ParsedSnippet {
  ParsedSnippet(llvm::LLVMContext& context, const std::string& triple, const KernelPlan& plan,
                const RecordModel& model, const SnippetText& text, Vocabulary vocabulary)
      : vocabulary(vocabulary),
        report(text),
        snippet(translate_snippet(context, triple,
                                  {model, plan.guess_columns, vocabulary, report, roles})) {}

  Vocabulary vocabulary;
  Report report;
  Roles roles;
  std::unique_ptr<llvm::Module> snippet;
};

/// Adds to `text` a function for each expression that the snippet summarises.
std::unique_ptr<ParsedSnippet> parse_snippet(llvm::LLVMContext& context, const std::string& triple,
                                             const KernelPlan& plan, const RecordModel& model,
                                             SnippetText& text) {
  const auto parse = [&](Vocabulary vocabulary) {
    return std::make_unique<ParsedSnippet>(context, triple, plan, model, text, vocabulary);
  };
  std::unique_ptr<ParsedSnippet> parsed;
  std::unique_ptr<ParsedSnippet> set_aside;
  for (const Vocabulary vocabulary : vocabularies_for(text.c())) {
    // A snippet that fails may define a `near` or a `stop` of its own, so it is tried with less.
    auto next = parse(vocabulary);
    if (!parsed || (next->report.error_count() < parsed->report.error_count() &&
                    (!next->report.failed() || next->report.lacks_input())))
      set_aside = std::exchange(parsed, std::move(next));
    if (!parsed->report.failed()) break;
  }
  // An expression may have one of its own inside, as in global_max(x - previous(r, 2 * x)).
  while (!parsed->report.failed() && !parsed->roles.wanted_functions.empty()) {
    if (text.c().size() > 4 * wire::max_snippet_size) throw Error("its expressions are too many");
    for (const auto& [function, origin] : parsed->roles.wanted_functions)
      text.append(function, origin);
    parsed = parse(parsed->vocabulary);
    // The smaller vocabulary only seemed to fit, as the expressions had not been compiled yet.
    if (set_aside && parsed->report.failed() && !parsed->report.lacks_input()) return set_aside;
  }
  return parsed;
}

void add_whole(const KernelPlan& plan, Roles& roles, Report& report) {
  const std::string column = plan.op.selected("whole");
  if (column.empty()) return;
  const std::optional<size_t> found = find_column(plan.layout.columns, column);
  if (roles.batch) {
    report.error({}, "--whole does not go with a BATCH function");
  } else if (!plan.guess_columns &&
             (!found || plan.layout.columns[*found].type == wire::Type::text)) {
    report.missing({}, fmt::format("--whole needs '{}', which is no column of numbers. {}", column,
                                   wire::suggest(column, column_names(plan.layout.columns))));
  } else if (roles.filters.empty()) {
    return report.warning({}, "there is no FILTER, so --whole has nothing to add");
  }
  roles.features.needs.whole = column;
  roles.features.needs.given.push_back({GivenValue::Kind::whole});
}

Compilation compile_plan(KernelPlan plan) {
  plan.op.fields = plan.op.fields_for_kernel();
  if (plan.guess_columns) plan.layout = guess_layout(plan.op);
  std::string errors;
  const auto target = make_target(plan.cpu, errors);
  if (!target) return Compilation::refusal("error: " + errors + "\n");
  const std::string triple = target->getTargetTriple().str();
  llvm::LLVMContext context;
  context.setDiagnosticHandler(std::make_unique<SilentDiagnostics>());
  context.setDiscardValueNames(plan.listing != Listing::ir);

  const bool has_given_values = plan.op.selection.contains("whole") ||
                                vocabularies_for(plan.op.source)[0] == Vocabulary::selecting;
  const RecordModel model(plan.layout, has_given_values ? GivenValue::most : 0);
  SnippetText text(plan.op, model);
  const auto parsed = parse_snippet(context, triple, plan, model, text);
  auto& [vocabulary, report, roles, snippet] = *parsed;
  add_whole(plan, roles, report);
  if (snippet) apply_sandbox(*snippet, roles, report, plan.checked);
  if (report.failed()) return rejection(report);
  warn_if_without_effect(plan, roles, report);

  Compilation result{.outcome = Compilation::Outcome::compiled,
                     .diagnostics = report.text(),
                     .parameters = roles.parameters,
                     .has_filter = !roles.filters.empty(),
                     .has_batch = roles.batch.has_value(),
                     .has_schedule = roles.schedule.has_value(),
                     .condition = roles.condition,
                     .needs = roles.features.needs,
                     .arguments = roles.argument_names(),
                     .attributes = plan.layout.attributes};
  result.columns_read = roles.reads_whole_record ? column_names(plan.layout.columns)
                                                 : columns_behind(roles.members_read, model);
  if (roles.pair) result.pair_columns = columns_behind(roles.members_paired, model);
  if (plan.guess_columns && !roles.schedule) return result;
  if (plan.guess_columns) plan.op.fields = plan.op.tags = {};
  auto [outputs, misfit] = choose_outputs(model, roles, plan.op.fields);
  // A cell's indices are no part of what is stored.
  if (!plan.op.array.empty())
    std::erase_if(outputs, [](const Output& output) { return output.column.implied; });
  for (const Output& output : outputs) {
    result.output.push_back(output.column);
    if (output.field != nullptr) result.new_columns.push_back(output.column.name);
  }
  if (misfit.empty()) misfit = tags_misfit(plan.op.tags, result.output);
  if (!misfit.empty())
    return {.outcome = Compilation::Outcome::mismatch, .diagnostics = "error: " + misfit + "\n"};
  result.buffers = result.output;
  std::ranges::copy(result.needs.side_columns(), std::back_inserter(result.buffers));

  if (plan.op.array.empty() && plan.strategy != wire::Strategy::two_pass)
    split_filters(*snippet, *target, text, roles);
  llvm::StripDebugInfo(*snippet);
  for (const RoleFunction& test : roles.tests.functions) result.tests.push_back(test.name);

  const auto [c, column_uses] = write_kernel(plan, model, roles, outputs);
  result.source = c;
  result.column_uses = column_uses;
  result.source_hash = fmt::format("{:016x}", XXH3_64bits(c.data(), c.size()));
  const auto module = translate_kernel(context, triple, c, errors);
  llvm::Function* kernel = module ? fuse(*module, std::move(snippet)) : nullptr;
  llvm::raw_string_ostream verifier_output(errors);
  if (kernel == nullptr || llvm::verifyModule(*module, &verifier_output))
    return internal_error(errors);
  optimise(*kernel, *target);

  if (plan.listing == Listing::c) result.listing = c;
  if (plan.listing == Listing::ir) llvm::raw_string_ostream(result.listing) << *module;
  if (plan.listing == Listing::assembly) {
    result.listing = generate_code(*llvm::CloneModule(*module), *target, CodeForm::assembly);
  }
  result.object = generate_code(*module, *target, CodeForm::object);
  return result;
}

class LlvmProvider : public Provider {
 public:
  Compilation compile(const KernelPlan& plan) const override {
    // Clang recurses on nested code. A stack of fixed size means that a snippet which the vetting
    // process survived cannot overflow the stack of a tap.
    constexpr unsigned stack_size = 16 << 20;
    const double start = posix::steady_time();
    Compilation result;
    llvm::thread(std::optional(stack_size), [&] {
      try {
        result = compile_plan(plan);
      } catch (const std::bad_alloc&) {
        result.outcome = Compilation::Outcome::crashed;
      } catch (const std::exception& error) {
        result =
            Compilation::refusal(std::string("error: compiling failed: ") + error.what() + "\n");
      }
    }).join();
    result.seconds = posix::steady_time() - start;
    result.plan_hash = hash_of(plan);
    return result;
  }

  std::unique_ptr<Code> link(const std::string& object) const override {
    return link_object(object);
  }

  std::string fingerprint() const override { return fingerprint_; }

 private:
  static std::string build_stamp() {
    const Path self = posix::installed_path("lib/libjitstager_jit.so");
    std::error_code ignored;
    return std::to_string(
        std::filesystem::last_write_time(self, ignored).time_since_epoch().count());
  }

  std::string fingerprint_ = LLVM_VERSION_STRING " " + build_stamp() + " " + describe_host();
};

}  // namespace
}  // namespace jitstager::jit

extern "C" [[gnu::visibility("default")]] const jitstager::jit::Provider* jitstager_jit_provider() {
  // Never destroyed, as a tap's thread may still be compiling when the program exits.
  static const auto* provider = new jitstager::jit::LlvmProvider;
  return provider;
}
