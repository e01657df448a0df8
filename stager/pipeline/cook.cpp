#include "stager/pipeline/cook.hpp"

#include <fmt/format.h>

#include "formats/posix/clock.hpp"
#include "formats/posix/error.hpp"

namespace jitstager::stager {
namespace {

/// Why the operator cannot be run, if it cannot.
std::string misfit(const jit::Compilation& compilation, const wire::Operator& op) {
  if (!compilation.ok()) return compilation.diagnostics;
  try {
    jit::bind(compilation.parameters, op.parameters);
  } catch (const UsageError& error) {
    return error.what();
  }
  return "";
}

wire::Table cook_raw(const wire::Frame& frame, const wire::Table& raw, const wire::Operator& op,
                     const Launch& launch, KernelShelf& kernels, jit::Progress& progress,
                     files::StepSummary& summary) {
  jit::KernelPlan plan = plan_for_packed(op, raw.schema, frame.info, launch.taps.strategy);
  summary.mismatch = misfit(*kernels.compile(plan), op);
  if (!summary.mismatch.empty()) plan.op = {};
  if (!kernels.compile(plan)->ok()) {
    progress.records_in += raw.rows;
    progress.kept += raw.rows;
    return raw;
  }
  const auto kernel = kernels.kernel(plan);
  const jit::Arguments arguments = jit::bind(kernel->compilation().parameters, plan.op.parameters);
  summary.parameters = describe(kernel->compilation().parameters, arguments);
  return kernel->cook({frame.step, frame.info, arguments}, raw, progress,
                      launch.cook_time_limit.value_or(INFINITY));
}

}  // namespace

jit::KernelPlan plan_for_packed(const wire::Operator& op, const wire::Schema& schema,
                                const wire::StepInfo& info, wire::Strategy strategy) {
  return {op, wire::packed_layout(schema, info.numeric_attribute_names()), strategy};
}

CookedBlock cook(const wire::Block& block, const wire::Version& version, const Launch& launch,
                 KernelShelf& kernels) {
  const wire::Frame& frame = block.frame;
  CookedBlock result{{.summary = {.stream = frame.stream,
                                  .step = frame.step,
                                  .timestep = frame.info.timestep,
                                  .version = version.number,
                                  .parameters = frame.parameters},
                      .info = frame.info,
                      .rank = frame.rank,
                      .timing = {.blocked = frame.blocked},
                      .interval_began = frame.interval_began,
                      .began = frame.began}};
  Tally& tally = result.tally;
  if (frame.dropped) {
    tally.problem = fmt::format("rank {} dropped its block: {}", frame.rank, frame.remark);
  } else if (frame.version != 0 && frame.version != version.number) {
    tally.problem = fmt::format("rank {} used operator {} where the journal has {}", frame.rank,
                                frame.version, version.number);
  } else if (!frame.remark.empty()) {
    tally.remark = fmt::format("rank {} sent its block raw: {}", frame.rank, frame.remark);
  }

  jit::Progress progress;
  for (size_t s = 0; s < block.tables.size() && tally.problem.empty(); ++s) {
    const wire::Section& section = frame.sections[s];
    wire::Table table = block.tables[s];
    if (table.schema.empty()) continue;
    tally.summary.bytes_moved += table.rows * record_width(table.schema);
    if (section.kind == wire::Section::Kind::cooked_records) {
      progress = {section.records_in, section.rows, section.faults, section.runaways};
      tally.summary.placement = "tap";
    } else {
      if (table.rows > 0) tally.summary.placement = s == 0 ? "stager" : "mixed";
      table = cook_raw(frame, table, version.for_rank(frame.rank), launch, kernels, progress,
                       tally.summary);
    }
    table = files::round_to_precision(table, launch.storage.precision);
    if (s > 0 && table.schema != tally.schema) {
      tally.problem = fmt::format("the operator fitted only part of rank {}'s block", frame.rank);
      break;
    }
    tally.schema = table.schema;
    tally.checksums.resize(table.schema.size());
    for (size_t c = 0; c < table.schema.size(); ++c) {
      tally.checksums[c].append(files::Checksum::of(table, c));
    }
    if (table.rows > 0) result.tables.push_back(std::move(table));
  }
  tally.summary.records_in = progress.records_in;
  tally.summary.records_out = progress.kept;
  tally.summary.faults = progress.faults;
  tally.ready = posix::wall_time();
  return result;
}

}  // namespace jitstager::stager
