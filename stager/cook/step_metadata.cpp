#include "stager/cook/step_metadata.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "formats/posix/error.hpp"
#include "formats/wire/data/text.hpp"

namespace jitstager::stager {
namespace {

void join_kind(std::string& kind, const std::string& other) {
  if (!other.empty() && kind != other) kind = kind.empty() ? other : "mixed";
}

bool have_same_columns(const wire::Schema& a, const wire::Schema& b) {
  return std::ranges::equal(a, b, [](const wire::Column& x, const wire::Column& y) {
    return x.name == y.name && x.type == y.type;
  });
}

}  // namespace

JITSTAGER_DEFINE_JSON(StepMetadata::Declared, array, stored, rank)
JITSTAGER_DEFINE_JSON(StepMetadata, summary, info, rank, schema, checksums, problem,
                      was_dropped_when_full, remark, input, feature_summary, is_only_summarised,
                      kernels, timing, kernel_cost, kernel_cost_records, cook_seconds,
                      interval_began, began, ready, arrays, array_mismatch, cell_faults, blocks,
                      least_blocked, total_blocked, taps, summarises_cells, is_held)

void StepMetadata::append(const StepMetadata& later) {
  const files::StepSummary& more = later.summary;
  if (problem.empty()) was_dropped_when_full = later.was_dropped_when_full;
  keep_first(problem, later.problem);
  keep_first(remark, later.remark);
  if (more.timestep != summary.timestep) {
    keep_first(problem, fmt::format("rank {} is at timestep {}, but rank {} at {}", rank,
                                    summary.timestep, later.rank, more.timestep));
  }
  // A rank without records need not have described any columns, so its schema is not compared.
  if (summary.records_in == 0 && (more.records_in > 0 || (schema.empty() && !summarises_cells))) {
    summarises_cells = later.summarises_cells;
    if (more.records_in > 0) info = later.info;
    rank = later.rank;
    schema = later.schema;
    input = later.input;
    checksums = later.checksums;
    summary.mismatch = more.mismatch;
    summary.parameters = more.parameters;
  } else if (more.records_in > 0 && !have_same_columns(schema, later.schema)) {
    keep_first(problem, fmt::format("rank {} has the columns {}, but rank {} has {}", rank,
                                    describe(schema), later.rank, describe(later.schema)));
  } else if (more.records_in > 0) {
    keep_first(summary.mismatch, more.mismatch);
    for (size_t c = 0; c < checksums.size(); ++c) checksums[c].append(later.checksums[c]);
  }

  for (const auto& [name, theirs] : later.arrays) {
    const Declared& ours = arrays.try_emplace(name, theirs).first->second;
    if (ours.array == theirs.array && ours.stored == theirs.stored) continue;
    keep_first(
        problem,
        describe(ours.array) != describe(theirs.array)
            ? fmt::format("rank {} declares '{}' as {}, but rank {} as {}", ours.rank, name,
                          describe(ours.array), theirs.rank, describe(theirs.array))
            : fmt::format("ranks {} and {} give '{}' different fill values, grids or attributes",
                          ours.rank, theirs.rank, name));
  }
  keep_first(array_mismatch, later.array_mismatch);
  cell_faults.append(later.cell_faults);

  try {
    features::append(feature_summary, later.feature_summary);
  } catch (const Error& error) {
    keep_first(problem, error.what());
  }
  is_only_summarised |= later.is_only_summarised;
  is_held |= later.is_held;
  for (const auto& [hash, source] : later.kernels) keep_first(kernels[hash], source);
  if (later.timing.blocked > timing.blocked) {
    kernel_cost = later.kernel_cost;
    kernel_cost_records = later.kernel_cost_records;
  }
  cook_seconds += later.cook_seconds;

  summary.records_in += more.records_in;
  summary.records_out += more.records_out;
  summary.bytes_in = summary.bytes_in.value_or(0) + more.bytes_in.value_or(0);
  summary.bytes_moved += more.bytes_moved;
  summary.faults.append(more.faults);
  join_kind(summary.placement, more.placement);
  join_kind(summary.transport, more.transport);

  using files::Timing;
  for (const auto part : {&Timing::blocked, &Timing::queued, &Timing::pulled, &Timing::processed}) {
    timing.*part = std::max(timing.*part, later.timing.*part);
  }
  blocks += later.blocks;
  taps.insert(taps.end(), later.taps.begin(), later.taps.end());
  least_blocked = std::min(least_blocked, later.least_blocked);
  total_blocked += later.total_blocked;
  timing.stager_cpu += later.timing.stager_cpu;
  interval_began = std::min(interval_began, later.interval_began);
  began = std::min(began, later.began);
  ready = std::max(ready, later.ready);
}

files::Timing StepMetadata::timing_at(double now) const {
  files::Timing whole = timing;
  whole.stored = now - ready;
  whole.time_to_data = now - began;
  whole.since_interval = now - interval_began;
  whole.least_blocked = least_blocked;
  whole.mean_blocked = total_blocked / blocks;
  whole.began = began;
  return whole;
}

}  // namespace jitstager::stager
