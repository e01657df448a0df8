#include "apps/tools/stored/query.hpp"

#include <fmt/format.h>

#include "apps/cli/printing.hpp"
#include "formats/files/stored_step.hpp"
#include "formats/posix/error.hpp"
#include "stager/transform/index.hpp"

namespace jitstager::apps {

Query::Query(const ExportOptions& options)
    : op_{options.where, "--where", true},
      piece_(options.piece),
      kernels_(options.where.empty() ? nullptr : std::make_unique<stager::KernelCache>()) {}

void Query::check(const files::StepHeader& header) const {
  if (kernels_ && header.summary.records_out > 0)
    static_cast<void>(stager::ReaderFilter(op_, header, *kernels_));
}

wire::Table Query::read(const wire::Location& location, const std::string& stream, uint64_t step) {
  files::StepHeader header =
      files::read_step_header(location, stream, step, files::datasets_under("pieces/"));
  const uint64_t records = header.summary.records_out;
  const files::Rows piece = piece_ ? rows_of_piece(header, *piece_) : files::Rows{0, records};
  if (!kernels_ || records == 0) return files::read_step_rows(location, header, {piece});

  const stager::ReaderFilter filter(op_, header, *kernels_);
  const jit::Condition& condition = filter.compilation().condition;
  header =
      files::read_step_header(location, stream, step, stager::index_for(header.schema, condition));
  std::vector<files::Rows> ranges;
  for (const auto [first, end] : stager::blocks_for(header, condition)) {
    const files::Rows common{std::max(first, piece.first), std::min(end, piece.end)};
    if (common.first < common.end) ranges.push_back(common);
  }
  const wire::Table table = files::read_step_rows(location, header, ranges);
  counts_[{stream, step}] = {{records, records * record_width(header.schema)},
                             {table.rows, table.size_in_bytes()}};
  jit::Progress progress;
  wire::Table chosen = filter.apply(table, progress);
  if (progress.faults.count > 0) {
    throw UsageError(fmt::format("--where faults on {} records of step {}: {}",
                                 progress.faults.count, step, describe(progress.faults.kind)));
  }
  return chosen;
}

void Query::report() const {
  if (!kernels_) return;
  Count all;
  Count skipped;
  for (const auto& [step, count] : counts_) {
    const auto& [held, read] = count;
    all = {all.records + held.records, all.bytes + held.bytes};
    skipped = {skipped.records + held.records - read.records,
               skipped.bytes + held.bytes - read.bytes};
  }
  fmt::print(stderr, "--where skipped {} of {} records ({}), and read {} of {}\n", skipped.records,
             all.records, format_share(skipped.records, all.records),
             format_bytes(static_cast<double>(all.bytes - skipped.bytes)),
             format_bytes(static_cast<double>(all.bytes)));
}

}  // namespace jitstager::apps
