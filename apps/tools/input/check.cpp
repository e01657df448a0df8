// `check`.
#include <fmt/format.h>

#include <cmath>

#include "apps/cli/printing.hpp"
#include "apps/tools/input/column_ranges.hpp"
#include "apps/tools/input/fit_search.hpp"
#include "apps/tools/launch/launch_options.hpp"
#include "apps/tools/tools.hpp"
#include "formats/posix/console.hpp"
#include "formats/posix/error.hpp"
#include "formats/wire/data/json_numbers.hpp"
#include "jit/source/absent_values.hpp"
#include "jit/source/editor_header.hpp"
#include "stager/features/whole_step.hpp"
#include "stager/run/proposal.hpp"

namespace jitstager::apps {
namespace {

/// What reading a stream, and running its operator on it, has shown.
struct Trial {
  uint64_t steps = 0;
  uint64_t records = 0;
  uint64_t left_out = 0;  ///< The records that the input, if it is a stored run, has not kept.
  ColumnRanges columns;
  ColumnRanges arrays;
  std::map<std::string, std::vector<int64_t>> shapes;  ///< Of the arrays, in the last step.
  uint64_t fitted_steps = 0;
  jit::Progress progress;
  ColumnRanges new_columns;
  std::vector<std::string> output;
  std::map<std::string, std::string> parameters;
  double seconds = 0;
  features::FeaturesPointer known =
      std::make_shared<features::PreparedFeatures>(features::FeatureSet{});
  std::map<std::string, double> features;  ///< The features of the last step.
  std::vector<files::SeriesValue> series;  ///< Those of the last step.
  files::AlertTally alerts;
  stager::TriggerWindows windows;
  uint64_t fired_steps = 0;
  uint64_t quiet_steps = 0;
  bool has_trigger = false;
  std::optional<int64_t> stops_at;  ///< The first timestep at which stop() is called.
};

class Checker {
 public:
  explicit Checker(const Options& options) : options_(options) {
    launch_.operators = load_operators(options);
    launch_.taps.strategy = strategy_for(options.launch);
    launch_.taps.same_step = options.launch.features == "same-step";
  }

  int without_input() {
    const wire::Schema columns = parse_columns(options_.input.columns);
    if (launch_.operators.empty())
      throw UsageError("give a file to look at with --on, or a snippet with -e or -f");
    if (columns.empty() && !options_.check.emit.empty())
      throw UsageError("--emit needs the columns, from --on or --columns");
    for (const auto& [stream, op] : launch_.operators) {
      const auto layout =
          columns.empty() ? std::nullopt : std::optional(wire::packed_layout(columns));
      const auto [compilation, misfit] = try_operator(op, layout);
      refuse_misfit(misfit);
      if (!options_.check.emit.empty()) return emit({op, *layout, launch_.taps.strategy});
      const auto parameters =
          describe(compilation->parameters, jit::bind(compilation->parameters, op.parameters));
      if (options_.json) {
        print(to_text({{"compiles", true},
                       {"parameters", parameters},
                       {"output", column_names(compilation->output)}},
                      2) +
              "\n");
      } else if (layout) {
        print(fmt::format("The snippet compiles, and stores {}.\n", describe(compilation->output)));
      } else {
        print("The snippet compiles. Its columns are not checked without --on or --columns.\n");
      }
    }
    return 0;
  }

  int with_input() {
    Input input(options_.input, std::thread::hardware_concurrency());
    // What came before a malformed row is still worth seeing.
    std::optional<jit::KernelPlan> to_emit;
    const int status = exit_status_of([&] {
      ProgressLine progress;
      while (const std::optional<files::InputStep> step = to_emit ? std::nullopt : input.next()) {
        progress.update([&] { return fmt::format("reading step {}", step->index); });
        streams_.insert(step->stream);
        if (!options_.stream.empty() && step->stream != options_.stream) continue;
        const std::optional<jit::KernelPlan> plan = fit(*step);
        if (!options_.check.emit.empty()) {
          to_emit = plan;
        } else if (const std::optional<files::StepData> data = step->load()) {
          try_step(*step, *data, plan);
        }
      }
      return 0;
    });
    if (to_emit) return emit(*to_emit);
    if (!misfit_.empty() && !fitted_) throw UsageError(misfit_);
    if (!misfit_.empty()) warn("some steps do not fit, and would be stored unfiltered: " + misfit_);
    if (!options_.stream.empty() && !streams_.empty() && !streams_.contains(options_.stream)) {
      throw UsageError(
          fmt::format("the input has no stream '{}'. {}", options_.stream,
                      wire::suggest(options_.stream, {streams_.begin(), streams_.end()})));
    }
    if (trials_.empty() && status == 0)
      throw Error(options_.input.paths[0] + " holds no whole frame");
    for (auto& [stream, trial] : trials_) {
      trial.windows.close();
      for (uint64_t step = 0; step < trial.steps; ++step)
        trial.quiet_steps += trial.windows.take_is_quiet(step).value_or(false) ? 1 : 0;
      if (trial.left_out == 0) continue;
      const uint64_t all = trial.records + trial.left_out;
      warn(fmt::format(
          "'{}' is already filtered: its run stored {} of {} records ({}), and only those are "
          "judged "
          "here. To judge them all, check on the run's own input or on unfiltered steps",
          stream, trial.records, all, format_share(trial.records, all)));
    }
    print(options_.json ? to_text(as_json(), 2) + "\n" : as_text());
    return status;
  }

 private:
  stager::Fit try_operator(const wire::Operator& op, const std::optional<wire::Layout>& layout) {
    stager::Fit fit = stager::try_operator(op, layout, launch_.taps.strategy, kernels_);
    const std::string& warnings = fit.compilation->diagnostics;
    if (fit.misfit.empty() && !warnings.empty() && warned_.insert(warnings).second) warn(warnings);
    return fit;
  }

  std::optional<jit::KernelPlan> fit(const files::InputStep& step) {
    const wire::Operator& op = launch_.operator_for(step.stream);
    if (op.is_empty() && options_.check.emit.empty()) return std::nullopt;
    const wire::Schema columns = columns_seen_by(op, step);
    if (columns.empty() && !step.arrays.empty() && options_.stream.empty()) return std::nullopt;
    jit::KernelPlan plan = stager::plan_for_packed(op, columns, step.info, launch_.taps.strategy);
    if (const Misfit misfit = try_operator(op, plan.layout).misfit; !misfit.empty()) {
      if (misfit_.empty()) misfit_ = misfit;
      return std::nullopt;
    }
    fitted_ = true;
    return plan;
  }

  int emit(jit::KernelPlan plan) {
    plan.cpu = options_.check.cpu;
    plan.listing = options_.check.emit == "c"    ? jit::Listing::c
                   : options_.check.emit == "ir" ? jit::Listing::ir
                                                 : jit::Listing::assembly;
    const auto compilation = kernels_.vet(plan);
    if (!compilation->ok()) throw UsageError(compilation->diagnostics);
    print(compilation->listing);
    return 0;
  }

  static void note_arrays(const grid::ArrayWrites& loaded, Trial& trial) {
    for (const auto& [name, written] : loaded.arrays) {
      const grid::Array& array = written.array;
      trial.shapes[name] = array.shape;
      grid::Array constant = array;
      const bool is_constant = written.cells.empty();
      trial.arrays.add(
          {{{name, array.type}},
           is_constant ? 1 : static_cast<uint64_t>(array.cells()),
           {is_constant ? reinterpret_cast<char*>(&constant.fill) : written.cells[0].first}},
          {name});
    }
  }

  void try_step(const files::InputStep& step, const files::StepData& data,
                const std::optional<jit::KernelPlan>& plan) {
    const wire::Table table = data.records();
    Trial& trial = trials_[step.stream];
    if (data.arrays) note_arrays(*data.arrays, trial);
    ++trial.steps;
    trial.records += table.rows;
    trial.left_out += step.rows_left_out;
    trial.columns.add(table, column_names(table.schema));
    const wire::Version version{.op = launch_.operator_for(step.stream)};
    for (const std::string& absent : jit::absent_values(version.op, step.info, table.schema)) {
      if (table.rows > 0 && warned_.insert(step.stream + absent).second)
        warn(fmt::format("step {} of '{}' {}", step.index, step.stream, absent));
    }
    if (version.op.is_empty()) return;
    const wire::Block block = stager::raw_block(
        {.stream = step.stream, .step = trial.steps - 1, .info = step.info}, data);
    const stager::CookedStep cooked = cook_step({block}, version, trial.known, launch_, kernels_);
    trial.known = cooked.next;
    trial.features = cooked.step_features.features;
    const stager::TriggerState& trigger = cooked.step_features.trigger;
    trial.windows.add(block.frame.step, trigger);
    trial.fired_steps += trigger.has_fired ? 1 : 0;
    trial.has_trigger |= trigger.has_fired || trigger.may_be_quiet;
    trial.series = cooked.step_features.series;
    trial.alerts.add({.stream = step.stream,
                      .timestep = step.info.timestep,
                      .alerts = cooked.step_features.alerts});
    if (cooked.step_features.asks_to_stop && !trial.stops_at) trial.stops_at = step.info.timestep;
    if (const wire::Faults& faults = cooked.step_features.series_faults;
        faults.count > 0 && warned_.insert("SERIES").second) {
      warn(fmt::format("a SERIES faults at line {}: {}", faults.line, describe(faults.kind)));
    }
    if (!plan || table.schema.empty()) return;
    if (!cooked.metadata.summary.mismatch.empty()) {
      misfit_ = cooked.metadata.summary.mismatch;
      return;
    }

    const auto kernel = kernels_.kernel(*plan);
    const jit::Compilation& compilation = kernel->compilation();
    trial.seconds += stager::time_kernel(*kernel, version, block.frame, table, cooked.used);
    const files::StepSummary& summary = cooked.metadata.summary;
    ++trial.fitted_steps;
    trial.progress.records_in += summary.records_in;
    trial.progress.kept += summary.records_out;
    trial.progress.faults.append(summary.faults);
    trial.new_columns.add(cooked.data.records(compilation.output), compilation.new_columns);
    trial.output = column_names(compilation.output);
    trial.parameters = summary.parameters;
    if (const wire::Faults& faults = cooked.step_features.steer_faults;
        faults.count > 0 && warned_.insert("STEER").second) {
      warn(fmt::format("STEER faults at line {}: {}", faults.line, describe(faults.kind)));
    }
  }

  static double nanoseconds_per_record(const Trial& trial) {
    return 1e9 * trial.seconds /
           static_cast<double>(std::max<uint64_t>(trial.progress.records_in, 1));
  }

  Json as_json() const {
    Json streams = Json::array();
    for (const auto& [stream, trial] : trials_) {
      Json entry = {{"stream", stream},
                    {"steps", trial.steps},
                    {"records_in", trial.records},
                    {"records_already_left_out", trial.left_out},
                    {"columns", trial.columns.as_json()}};
      entry.update({{"series", as_object(trial.series)}, {"alerts", trial.alerts.alerts()}});
      if (trial.has_trigger)
        entry.update({{"triggered_steps", trial.fired_steps}, {"quiet_steps", trial.quiet_steps}});
      if (!trial.shapes.empty()) {
        entry.update({{"arrays", trial.arrays.as_json()},
                      {"shapes", trial.shapes},
                      {"features", with_infinities_as_text(trial.features)}});
      }
      if (trial.fitted_steps > 0) {
        entry.update(
            {{"records_out", trial.progress.kept + trial.records - trial.progress.records_in},
             {"unfiltered_steps", trial.steps - trial.fitted_steps},
             {"faults", trial.progress.faults.count},
             {"new_columns", trial.new_columns.as_json()},
             {"output", trial.output},
             {"parameters", trial.parameters},
             {"features", with_infinities_as_text(trial.features)},
             {"nanoseconds_per_record", nanoseconds_per_record(trial)}});
      }
      streams.push_back(std::move(entry));
    }
    return {{"streams", streams}};
  }

  std::string as_text() const {
    std::string text;
    for (const auto& [stream, trial] : trials_) {
      const bool has_records = !trial.columns.empty() || trial.arrays.empty();
      text += fmt::format("{}{}: {}, {}\n", text.empty() ? "" : "\n", stream,
                          counted(trial.steps, "step"),
                          has_records ? counted(trial.records, "record") : "only arrays");
      if (has_records) text += "\n" + trial.columns.as_table("column");
      if (!trial.arrays.empty()) text += "\n" + trial.arrays.as_table("array");
      std::string features;
      for (const auto& [label, value] : trial.features)
        features += fmt::format("In the last step, {} is {}.\n", printable(label), value);
      for (const auto& [name, value] : trial.series)
        features += fmt::format("In the last step, the series {} is {}.\n", name, value);
      for (const files::CountedAlert& alert : trial.alerts.alerts())
        features += fmt::format("There is an {}\n", alert.describe());
      if (trial.has_trigger) {
        features += fmt::format("The trigger fires in {}, so the records of {} would be stored.\n",
                                counted(trial.fired_steps, "step"),
                                counted(trial.steps - trial.quiet_steps, "step"));
      }
      if (trial.stops_at)
        features += fmt::format("It asks to stop at timestep {}.\n", *trial.stops_at);
      if (trial.fitted_steps == 0) {
        text += features;
        continue;
      }
      const jit::Progress& progress = trial.progress;
      text += fmt::format("\nThe operator keeps {} of {} records ({}), at {:.3g} ns per record.\n",
                          progress.kept, progress.records_in,
                          format_share(progress.kept, progress.records_in),
                          nanoseconds_per_record(trial));
      if (trial.left_out > 0) {
        const uint64_t all = trial.records + trial.left_out;
        text += fmt::format(
            "That is {} of the {} records that the run was given, {} of which its filter did not "
            "store.\n",
            format_share(progress.kept, all), all, trial.left_out);
      }
      if (progress.faults.count > 0) {
        text += fmt::format("It faults on {} of them; the first at line {}: {}.\n",
                            progress.faults.count, progress.faults.line,
                            describe(progress.faults.kind));
      }
      text += features;
      if (!trial.new_columns.empty()) text += "\n" + trial.new_columns.as_table("new column");
    }
    return text;
  }

  const Options& options_;
  stager::Launch launch_;
  stager::KernelCache kernels_;
  std::map<std::string, Trial> trials_;
  std::set<std::string> streams_;
  std::set<std::string> warned_;
  std::string misfit_;
  bool fitted_ = false;
};

/// The layout to print for --header: that of --columns, or of the chosen stream's first step that
/// has columns.
wire::Layout layout_for_header(const Options& options) {
  if (options.input.paths.empty() && options.input.columns.empty())
    throw UsageError("--header needs the columns, from --on or --columns");
  if (options.input.paths.empty()) return wire::packed_layout(parse_columns(options.input.columns));
  Input input(options.input, 1);
  while (const std::optional<files::InputStep> step = input.next()) {
    if (!step->schema.empty() && (options.stream.empty() || step->stream == options.stream))
      return wire::packed_layout(step->schema, step->info.numeric_attribute_names());
  }
  throw Error(options.input.paths[0] + " has no such step with columns");
}

}  // namespace

int check(const Options& options) {
  if (options.check.header) {
    print(jit::write_editor_header(layout_for_header(options)));
    return 0;
  }
  Checker checker(options);
  return options.input.paths.empty() ? checker.without_input() : checker.with_input();
}

}  // namespace jitstager::apps
