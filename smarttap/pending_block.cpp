#include "smarttap/pending_block.hpp"

#include <numeric>

#include "jit/summarise.hpp"

namespace jitstager::tap {
namespace {

using Kind = wire::Section::Kind;

/// A view of `count` of a part's columns, from `first` on.
wire::Table columns_of(const PendingBlock::Part& part, size_t first, size_t count, uint64_t rows) {
  wire::Table all{*part.schema, rows, std::vector<char*>(part.schema->size())};
  if (part.buffer) all.columns = part.buffer->columns();
  std::vector<size_t> chosen(count);
  std::iota(chosen.begin(), chosen.end(), first);
  return all.select(chosen);
}

wire::Table output_of(const PendingBlock& pending) {
  return columns_of(pending.cooked, 0, pending.bound_kernel->kernel->compilation().output.size(),
                    pending.cooked.rows);
}

wire::Table sides_of(const PendingBlock& pending) {
  const size_t outputs = pending.bound_kernel->kernel->compilation().output.size();
  return columns_of(pending.cooked, outputs, pending.cooked.schema->size() - outputs,
                    pending.progress.records_in);
}

wire::Section& add_section(wire::Block& block, Kind kind, const PendingBlock::Part& part,
                           const wire::Table& table) {
  wire::Section section{kind, table.schema, table.rows, std::vector<uint64_t>(table.schema.size())};
  if (part.buffer) {
    section.region = {part.buffer->mapping().size(), part.buffer->file_offset()};
    for (size_t c = 0; c < table.columns.size(); ++c)
      section.offsets[c] = table.columns[c] - part.buffer->mapping().data();
  }
  block.tables.push_back(table);
  return block.frame.sections.emplace_back(std::move(section));
}

void add_cooked(const PendingBlock& pending, wire::Block& block) {
  const BoundKernel& bound_kernel = *pending.bound_kernel;
  const jit::Compilation& compilation = bound_kernel.kernel->compilation();
  wire::Frame& frame = block.frame;
  frame.version = bound_kernel.version;
  frame.parameters = describe(compilation.parameters, bound_kernel.setup.arguments);
  frame.input = pending.layout->columns;
  frame.summary = pending.summary;
  frame.kernel_cost.compile_seconds = compilation.seconds;
  frame.kernel_cost.mixed_tiles = pending.progress.mixed_tiles;
  frame.kernel_cost.variant = bound_kernel.variant;
  frame.kernel_cost.arguments = name_arguments(compilation, bound_kernel.setup.arguments);
  frame.kernel = compilation.source_hash;
  frame.kernel_source = compilation.source;

  wire::Section& section =
      add_section(block, Kind::cooked_records, pending.cooked, output_of(pending));
  section.records_in = pending.progress.records_in;
  section.faults = pending.progress.faults;
  section.runaways = pending.progress.runaways;
  const wire::Table subjects = subjects_of(compilation.needs, sides_of(pending));
  if (!subjects.schema.empty()) add_section(block, Kind::subjects, pending.cooked, subjects);
}

}  // namespace

void PendingBlock::summarise(uint32_t rank) {
  if (!manifest.arrays.empty() && !dropped) slabs = std::exchange(manifest, {}).encode();
  if (!cooked.schema || !summary.empty()) return;
  const jit::Compilation& compilation = bound_kernel->kernel->compilation();
  if (compilation.needs.is_empty() && bound_kernel->tags.empty()) return;
  try {
    take_summary(jit::summarise(compilation, bound_kernel->setup, sides_of(*this), cooked.rows,
                                std::move(progress.sites)),
                 rank);
  } catch (const std::exception& error) {
    dropped = true;
    remark = std::string("it could not be summarised: ") + error.what();
  }
}

void PendingBlock::take_summary(features::Summary made, uint32_t rank) {
  if (bound_kernel->kernel->compilation().needs.is_empty() && bound_kernel->tags.empty()) return;
  // The stager tags a block that it has to finish.
  if (!raw.schema && made.pass == features::Pass::final)
    made.tags = jit::tag(output_of(*this), bound_kernel->tags, rank);
  summary = to_binary(made);
}

wire::Block PendingBlock::as_block(const Identity& identity, uint64_t first_step) const {
  wire::Block block{{.stream = identity.stream,
                     .rank = identity.rank,
                     .ranks = identity.ranks,
                     .step = first_step + step,
                     .info = info,
                     .interval_began = interval_began,
                     .began = began,
                     .blocked = blocked,
                     .remark = remark,
                     .dropped = dropped,
                     .kernel_cost = kernel_cost,
                     .slabs = slabs,
                     .tap = identity.tap,
                     .local_step = step,
                     .job = identity.job}};
  if (cooked.schema) add_cooked(*this, block);
  if (raw.schema)
    add_section(block, Kind::raw_records, raw, columns_of(raw, 0, raw.schema->size(), raw.rows));
  if (cells.rows > 0) add_section(block, Kind::cells, cells, columns_of(cells, 0, 1, cells.rows));
  return block;
}

}  // namespace jitstager::tap
