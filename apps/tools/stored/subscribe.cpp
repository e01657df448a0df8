// `subscribe`.
#include <fmt/format.h>
#include <unistd.h>

#include "apps/cli/values.hpp"
#include "apps/tools/tools.hpp"
#include "formats/files/export/exporters.hpp"
#include "formats/files/export/measures.hpp"
#include "formats/files/step_source.hpp"
#include "formats/posix/console.hpp"
#include "formats/posix/error.hpp"
#include "formats/wire/data/text.hpp"
#include "stager/live/subscription.hpp"

namespace jitstager::apps {
namespace {

class Printer {
 public:
  explicit Printer(const Options& options)
      : is_csv_(options.exporting.to != "lammps"),
        array_(options.exporting.array),
        wants_series_(options.exporting.series) {}

  void print(const stager::Delivery& step) {
    const files::StepSummary& summary = step.header.summary;
    for (const std::string& alert : alerts_.add(summary))
      print_error(fmt::format("alert in step {} (timestep {}): {}", summary.step, summary.timestep,
                              printable(alert)));
    if (wants_series_) return print_series(summary);
    if (!summary.series.empty() && step.header.schema.empty() && array_.empty() &&
        !std::exchange(has_hinted_, true))
      warn("the stream stores no records; --series prints its series");
    if (!array_.empty()) return print_cells(step);
    const wire::Table records = step.data.records();
    const wire::Table table = records.select(files::given_columns(records.schema));
    if (step.faults.count > 0 && !std::exchange(has_faulted_, true)) {
      warn(fmt::format(
          "step {}: the filter faulted on {} records, which are kept; the first at line {}: {}",
          step.header.summary.step, step.faults.count, step.faults.line,
          describe(step.faults.kind)));
    }
    if (!is_csv_) return files::write_dump_frame(step.header.info, table, units_, output_);
    if (!table.schema.empty()) print_csv(step, table);
    if (table.schema.empty() && !step.header.summary.arrays.empty() &&
        !std::exchange(has_hinted_, true))
      warn("the stream has only arrays; --array NAME prints one");
  }

 private:
  void print_series(const files::StepSummary& summary) {
    const std::vector<std::string> names = files::series_names({&summary, 1});
    const auto is_new = [this](const std::string& name) {
      return std::ranges::count(*series_, name) == 0;
    };
    if (!series_ || std::ranges::any_of(names, is_new)) {
      if (series_)
        warn(fmt::format("step {} has a new series, so a new heading follows", summary.step));
      files::write_series_heading(series_.emplace(names), output_);
    }
    files::write_series_rows(*series_, {&summary, 1}, output_);
  }

  void print_cells(const stager::Delivery& step) {
    if (!step.data.arrays) {
      std::vector<std::string> names;
      names.reserve(step.header.summary.arrays.size());
      for (const grid::Array& array : step.header.summary.arrays) names.push_back(array.name);
      if (!std::exchange(has_hinted_, true))
        warn(fmt::format("step {} has no array '{}'. {}", step.header.summary.step, array_,
                         wire::suggest(array_, names)));
      return;
    }
    const auto& [array, cells] = step.data.arrays->arrays.at(array_);
    const wire::Table all{
        {{array_, array.type}}, static_cast<uint64_t>(array.cells()), {cells.at(0).first}};
    constexpr uint64_t at_once = 1 << 16;
    for (uint64_t first = 0; first < all.rows; first += at_once)
      print_csv(step, files::with_indices(array, first,
                                          all.slice(first, std::min(at_once, all.rows - first))));
  }

  void print_csv(const stager::Delivery& step, const wire::Table& table) {
    if (column_names(table.schema) != column_names(columns_)) {
      if (!columns_.empty())
        warn(fmt::format("step {} has other columns, so a new heading follows",
                         step.header.summary.step));
      files::write_csv_heading(columns_ = table.schema, output_);
    }
    files::write_csv_rows(columns_, step.header, table, output_);
  }

  posix::File output_{::dup(STDOUT_FILENO), "standard output"};
  bool is_csv_;
  std::string array_;
  bool wants_series_;
  std::optional<std::vector<std::string>> series_;  ///< Those of the last heading.
  files::AlertTally alerts_;
  bool has_faulted_ = false;
  bool has_hinted_ = false;
  wire::Schema columns_;
  std::string units_;
};

void warn_of_missed(uint64_t steps) {
  if (steps > 0)
    warn(fmt::format("{} missed: the run had removed {}, or stores none",
                     counted(steps, "step") + (steps == 1 ? " was" : " were"),
                     steps == 1 ? "it" : "them"));
}

}  // namespace

int subscribe(const Options& options) {
  const Selection selection(options.input);
  const std::string& array = options.exporting.array;
  if (!array.empty() &&
      (options.exporting.to == "lammps" || options.op.is_given() || options.exporting.piece))
    throw UsageError(
        "--array prints CSV of all its cells, and so goes with no filter, --fields or --piece");
  if (options.exporting.series && (options.exporting.to == "lammps" || options.op.is_given() ||
                                   options.exporting.piece || !array.empty()))
    throw UsageError(
        "--series prints CSV of the run's own series, and so goes with no filter, --fields, "
        "--piece or --array");
  stager::Subscription subscription(
      {.out = options.out,
       .stream = options.stream,
       .op = load_operator(options.op),
       .latest = options.exporting.latest,
       .piece = options.exporting.piece,
       .timeout = options.launch.connect_timeout.value_or(stager::SubscribeOptions().timeout),
       .arrays = array.empty() ? std::nullopt : std::optional(std::vector{array})});
  if (selection.first_step() > 0) subscription.seek(selection.first_step());
  Printer printer(options);
  catch_interrupts();
  while (!subscription.has_ended() && !interrupted()) {
    const std::optional<stager::Delivery> step = subscription.next(0.2);
    if (!step) continue;
    warn_of_missed(step->missed);
    const uint64_t index = step->header.summary.step;
    if (selection.has(index, step->header.info.timestep)) printer.print(*step);
    if (selection.ends_before(index + 1)) return 0;
  }
  warn_of_missed(subscription.missed());
  return 0;
}

}  // namespace jitstager::apps
