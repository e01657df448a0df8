// `subscribe`.
#include <fmt/format.h>
#include <unistd.h>

#include "apps/cli/values.hpp"
#include "apps/tools/tools.hpp"
#include "formats/files/export/exporters.hpp"
#include "formats/files/step_source.hpp"
#include "formats/posix/console.hpp"
#include "stager/live/subscription.hpp"

namespace jitstager::apps {
namespace {

class Printer {
 public:
  explicit Printer(const Options& options) : is_csv_(options.exporting.to != "lammps") {}

  void print(const stager::Delivery& step) {
    const wire::Table records = step.data.records();
    const wire::Table table = records.select(files::given_columns(records.schema));
    if (step.faults.count > 0 && !std::exchange(has_faulted_, true)) {
      warn(fmt::format(
          "step {}: the filter faulted on {} records, which are kept; the first at line {}: {}",
          step.header.summary.step, step.faults.count, step.faults.line,
          describe(step.faults.kind)));
    }
    if (!is_csv_) return files::write_dump_frame(step.header.info, table, units_, output_);
    if (table.schema.empty()) return;
    if (column_names(table.schema) != column_names(columns_)) {
      if (!columns_.empty())
        warn(fmt::format("step {} has other columns, so a new heading follows",
                         step.header.summary.step));
      files::write_csv_heading(columns_ = table.schema, output_);
    }
    files::write_csv_rows(columns_, step.header, table, output_);
  }

 private:
  posix::File output_{::dup(STDOUT_FILENO), "standard output"};
  bool is_csv_;
  bool has_faulted_ = false;
  wire::Schema columns_;
  std::string units_;
};

void warn_of_missed(uint64_t steps) {
  if (steps > 0)
    warn(fmt::format("{} steps were missed: the run had removed them, or stores none", steps));
}

}  // namespace

int subscribe(const Options& options) {
  const Selection selection(options.input);
  stager::Subscription subscription(
      {.out = options.out,
       .stream = options.stream,
       .op = load_operator(options.op),
       .latest = options.exporting.latest,
       .piece = options.exporting.piece,
       .timeout = options.launch.connect_timeout.value_or(stager::SubscribeOptions().timeout)});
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
