#include "smarttap/parcel.hpp"

#include <numeric>

#include "jit/summarise.hpp"

namespace jitstager::tap {
namespace {

using Kind = wire::Section::Kind;

/// A view of `count` of a part's columns, from `first` on.
wire::Table columns_of(const Parcel::Part& part, size_t first, size_t count, uint64_t rows) {
  wire::Table all{*part.schema, rows, std::vector<char*>(part.schema->size())};
  if (part.buffer) all.columns = part.buffer->columns();
  std::vector<size_t> chosen(count);
  std::iota(chosen.begin(), chosen.end(), first);
  return all.select(chosen);
}

wire::Table output_of(const Parcel& parcel) {
  return columns_of(parcel.cooked, 0, parcel.recipe->kernel->compilation().output.size(),
                    parcel.cooked.rows);
}

wire::Table sides_of(const Parcel& parcel) {
  const size_t outputs = parcel.recipe->kernel->compilation().output.size();
  return columns_of(parcel.cooked, outputs, parcel.cooked.schema->size() - outputs,
                    parcel.progress.records_in);
}

wire::Section& add_section(wire::Block& block, Kind kind, const Parcel::Part& part,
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

void add_cooked(const Parcel& parcel, wire::Block& block) {
  const Recipe& recipe = *parcel.recipe;
  const jit::Compilation& compilation = recipe.kernel->compilation();
  wire::Frame& frame = block.frame;
  frame.version = recipe.version;
  frame.parameters = describe(compilation.parameters, recipe.setup.arguments);
  frame.input = parcel.layout->columns;
  frame.summary = parcel.summary;
  frame.effort.compile_seconds = compilation.seconds;
  frame.effort.mixed_tiles = parcel.progress.mixed_tiles;
  frame.effort.variant = recipe.variant;
  frame.effort.arguments = name_arguments(compilation, recipe.setup.arguments);
  frame.kernel = compilation.source_hash;
  frame.kernel_source = compilation.source;

  wire::Section& section =
      add_section(block, Kind::cooked_records, parcel.cooked, output_of(parcel));
  section.records_in = parcel.progress.records_in;
  section.faults = parcel.progress.faults;
  section.runaways = parcel.progress.runaways;
  const wire::Table subjects = subjects_of(compilation.needs, sides_of(parcel));
  if (!subjects.schema.empty()) add_section(block, Kind::subjects, parcel.cooked, subjects);
}

}  // namespace

void Parcel::summarise(uint32_t rank) {
  if (!manifest.arrays.empty() && !dropped) slabs = std::exchange(manifest, {}).encode();
  if (!cooked.schema) return;
  const jit::Compilation& compilation = recipe->kernel->compilation();
  if (compilation.needs.is_empty() && recipe->tags.empty()) return;
  try {
    features::Summary made = jit::summarise(compilation, recipe->setup, sides_of(*this),
                                            cooked.rows, std::move(progress.sites));
    // The stager tags a block that it has to finish.
    if (!raw.schema) made.tags = jit::tag(output_of(*this), recipe->tags, rank);
    summary = to_binary(made);
  } catch (const std::exception& error) {
    dropped = true;
    remark = std::string("it could not be summarised: ") + error.what();
  }
}

wire::Block Parcel::as_block(const Identity& identity, uint64_t first_step) const {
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
                     .effort = effort,
                     .slabs = slabs,
                     .tap = identity.tap,
                     .local_step = step}};
  if (cooked.schema) add_cooked(*this, block);
  if (raw.schema)
    add_section(block, Kind::raw_records, raw, columns_of(raw, 0, raw.schema->size(), raw.rows));
  if (cells.rows > 0) add_section(block, Kind::cells, cells, columns_of(cells, 0, 1, cells.rows));
  return block;
}

}  // namespace jitstager::tap
