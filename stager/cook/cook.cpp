#include "stager/cook/cook.hpp"

#include <fmt/format.h>

#include "formats/grid/manifest.hpp"
#include "formats/posix/clock.hpp"
#include "formats/posix/error.hpp"
#include "jit/block_pass.hpp"
#include "jit/summarise.hpp"
#include "stager/cook/cook_cells.hpp"

namespace jitstager::stager {
namespace {

using Kind = wire::Section::Kind;

StepMetadata start_metadata(const wire::Frame& frame, const wire::Version& version) {
  StepMetadata metadata{.summary = {.stream = frame.stream,
                                    .step = frame.step,
                                    .timestep = frame.info.timestep,
                                    .version = version.number,
                                    .parameters = frame.parameters,
                                    .local_step = frame.local_step},
                        .info = frame.info,
                        .rank = frame.rank,
                        .input = frame.input,
                        .timing = {.blocked = frame.blocked},
                        .least_blocked = frame.blocked,
                        .total_blocked = frame.blocked,
                        .kernel_cost = frame.kernel_cost,
                        .interval_began = frame.interval_began,
                        .began = frame.began};
  if (frame.tap != 0) metadata.taps = {frame.tap};
  if (frame.dropped) {
    metadata.problem = fmt::format("rank {} dropped its block: {}", frame.rank, frame.remark);
    metadata.was_dropped_when_full = frame.remark == wire::dropped_when_full_remark;
  } else if (frame.version != 0 && frame.version != version.number) {
    metadata.problem = fmt::format("rank {} used operator {} where the journal has {}", frame.rank,
                                   frame.version, version.number);
  } else if (!frame.remark.empty()) {
    metadata.remark = fmt::format("rank {} sent its block raw: {}", frame.rank, frame.remark);
  }
  if (!frame.kernel.empty()) metadata.kernels[frame.kernel] = frame.kernel_source;
  if (!frame.summary.empty()) {
    metadata.feature_summary = from_binary(frame.summary).get<features::Summary>();
    metadata.summary.bytes_moved = metadata.feature_summary->payload_bytes();
  }
  return metadata;
}

class Cook {
 public:
  Cook(const wire::Block& block, const wire::Version& version,
       const features::FeaturesPointer& known, const Launch& launch, KernelCache& kernels,
       const Path& scratch)
      : block_(block),
        frame_(block.frame),
        version_(version),
        known_(known),
        launch_(launch),
        kernels_(kernels),
        scratch_(scratch),
        result_{start_metadata(frame_, version)},
        metadata_(result_.metadata) {}

  std::optional<CookedBlock> run() {
    std::vector<wire::Table> parts;
    wire::Table cells{{}, 0, {nullptr}};
    for (size_t s = 0; s < block_.tables.size() && metadata_.problem.empty(); ++s) {
      const wire::Section& section = frame_.sections[s];
      const wire::Table& table = block_.tables[s];
      if (section.kind == Kind::subjects) result_.tap_subjects = table;
      if (section.kind == Kind::cells) cells = table;
      if (section.kind == Kind::subjects || section.kind == Kind::cells ||
          (section.kind == Kind::raw_records && table.schema.empty()))
        continue;
      metadata_.summary.bytes_moved += table.rows * record_width(table.schema);
      if (section.kind == Kind::cooked_records) {
        progress_ = {section.records_in, section.rows, section.faults, section.runaways};
        metadata_.summary.placement = "tap";
        parts.push_back(table);
        continue;
      }
      if (table.rows > 0) metadata_.summary.placement = s == 0 ? "stager" : "mixed";
      const std::optional<wire::Table> cooked = cook_raw(table);
      if (!cooked) return std::nullopt;
      parts.push_back(*cooked);
      if (parts.front().schema != cooked->schema) {
        metadata_.problem =
            fmt::format("the operator fitted only part of rank {}'s block", frame_.rank);
      } else if (metadata_.summary.mismatch.empty() && !metadata_.is_only_summarised) {
        tag(parts);
      }
    }
    if (metadata_.problem.empty()) take(parts);
    if (metadata_.problem.empty() && !frame_.slabs.empty() &&
        !cook_cells({frame_, cells, version_, known_, launch_, scratch_}, kernels_, result_))
      return std::nullopt;
    metadata_.summary.records_in = metadata_.kernel_cost_records = progress_.records_in;
    metadata_.summary.bytes_in = progress_.records_in * record_width(metadata_.input);
    metadata_.summary.records_out = progress_.kept;
    metadata_.summary.faults = progress_.faults;
    metadata_.ready = posix::wall_time();
    return std::move(result_);
  }

 private:
  /// Returns nullopt if this step's features have not arrived yet.
  std::optional<wire::Table> cook_raw(const wire::Table& raw) {
    metadata_.input = raw.schema;
    // Where the operator does not fit, the empty one still adds the implied coordinates.
    for (const wire::Version& version : {version_, wire::Version{}}) {
      const jit::KernelPlan plan = plan_for_packed(version.for_rank(frame_.rank), raw.schema,
                                                   frame_.info, launch_.taps.strategy);
      const auto compilation = kernels_.compile(plan);
      Misfit misfit = compilation->diagnostics;
      if (compilation->ok()) {
        if (compilation->needs.needs_feature_set() && !known_) return std::nullopt;
        const auto kernel = kernels_.kernel(plan);
        const jit::Setup setup(*kernel, version, frame_.rank, frame_.step, frame_.info, known_,
                               launch_.taps.same_step);
        if (setup.misfit.empty()) return run_kernel(*kernel, setup, raw);
        misfit = setup.misfit;
      }
      if (metadata_.summary.mismatch.empty()) metadata_.summary.mismatch = misfit;
    }
    progress_.records_in += raw.rows;
    progress_.kept += raw.rows;
    return raw;
  }

  wire::Table run_kernel(const jit::Kernel& kernel, const jit::Setup& setup,
                         const wire::Table& raw) {
    const jit::Compilation& compilation = kernel.compilation();
    metadata_.summary.parameters = describe(compilation.parameters, setup.arguments);
    metadata_.is_only_summarised = setup.lacks_features;
    if (raw.rows > 0) metadata_.kernels[compilation.source_hash] = compilation.source;

    wire::Table sides;
    const double start = posix::steady_time();
    wire::Table cooked;
    const auto run = [&](const jit::KernelContext& context, const wire::Table& records,
                         jit::Progress& progress) {
      cooked = kernel.cook(context, records, progress, launch_.cook_time_limit.value_or(INFINITY),
                           &sides, scratch_);
      metadata_.cook_seconds = posix::steady_time() - start;
      return sides;
    };
    const features::Summary summary = jit::BlockPass{kernel,
                                                     setup,
                                                     raw,
                                                     frame_.rank,
                                                     frame_.step,
                                                     frame_.info,
                                                     known_ ? known_->remembered.get() : nullptr,
                                                     run}
                                          .run(progress_);
    if (compilation.needs.is_empty()) return cooked;
    append(metadata_.feature_summary, summary);
    if (wire::Table subjects = subjects_of(compilation.needs, sides); !subjects.schema.empty())
      result_.own_subjects = subjects;
    return cooked;
  }

  void tag(const std::vector<wire::Table>& parts) {
    const std::vector<std::string>& columns = version_.for_rank(frame_.rank).tags;
    if (columns.empty()) return;
    if (!metadata_.feature_summary) metadata_.feature_summary.emplace(features::Summary{});
    metadata_.feature_summary->tags = jit::tag(concatenate(parts), columns, frame_.rank);
  }

  void finish_tags(const std::vector<wire::Table>& parts) {
    if (parts.empty() || !metadata_.feature_summary || metadata_.feature_summary->tags.empty())
      return;
    const wire::Table whole = concatenate(parts);
    for (features::Tag& tag : metadata_.feature_summary->tags) {
      // The block of a quiet step comes without its rows. A piece from `apply` has its bins
      // already, and its values have been rounded since.
      if (tag.bin_of_row.empty() && tag.rows == whole.rows) tag.find_bins_of_rows(whole);
    }
  }

  void take(const std::vector<wire::Table>& parts) {
    finish_tags(parts);
    for (const wire::Table& part : parts) {
      wire::Table table = files::round_to_precision(part, launch_.storage.precision);
      metadata_.schema = table.schema;
      metadata_.checksums.resize(table.schema.size());
      for (size_t c = 0; c < table.schema.size() && launch_.stores; ++c)
        metadata_.checksums[c].append(files::Checksum::of(table, c));
      if (table.rows > 0) result_.data.tables.push_back(std::move(table));
    }
  }

  const wire::Block& block_;
  const wire::Frame& frame_;
  const wire::Version& version_;
  const features::FeaturesPointer& known_;
  const Launch& launch_;
  KernelCache& kernels_;
  const Path& scratch_;
  CookedBlock result_;
  StepMetadata& metadata_;
  jit::Progress progress_;
};

}  // namespace

jit::KernelPlan plan_for_packed(const wire::Operator& op, const wire::Schema& schema,
                                const wire::StepInfo& info, wire::Strategy strategy) {
  return {op, wire::packed_layout(schema, info.numeric_attribute_names()), strategy};
}

StepMetadata metadata_of(const wire::Held& held, const wire::Version& version) {
  StepMetadata metadata = start_metadata(held.frame, version);
  metadata.kernels.clear();
  metadata.is_held = true;
  metadata.is_only_summarised = held.is_only_summarised;
  for (const wire::Section& section : held.frame.sections) {
    if (section.kind != Kind::cooked_records) continue;
    metadata.schema = section.schema;
    metadata.checksums.resize(section.schema.size());
    metadata.summary.placement = "tap";
    metadata.summary.records_in = metadata.kernel_cost_records = section.records_in;
    metadata.summary.records_out = section.rows;
  }
  return metadata;
}

wire::Block raw_block(wire::Frame frame, const files::StepData& data) {
  wire::Block block{std::move(frame)};
  const auto add = [&block](Kind kind, const wire::Table& table) {
    block.frame.sections.push_back(
        {kind, table.schema, table.rows, std::vector<uint64_t>(table.schema.size())});
    block.tables.push_back(table);
  };
  add(Kind::raw_records, data.records());
  if (!data.arrays) return block;
  grid::Manifest manifest;
  std::vector<const grid::Cells*> all;
  uint64_t size = 0;
  for (const auto& [name, written] : data.arrays->arrays) {
    for (const grid::Cells& cells : written.cells) {
      manifest.writes.push_back(
          {static_cast<uint32_t>(manifest.arrays.size()), cells.slab, grid::Order::c, size});
      size += grid::room_for(volume(cells.slab), written.array.type);
      all.push_back(&cells);
    }
    manifest.arrays.push_back(written.array);
  }
  const wire::Table bytes = wire::Table::allocate({{"cells", wire::Type::u8}}, size);
  for (size_t w = 0; w < all.size(); ++w)
    copy_common(*all[w],
                grid::Cells::packed(all[w]->slab, bytes.columns[0] + manifest.writes[w].offset,
                                    all[w]->width));
  block.frame.slabs = manifest.encode();
  add(Kind::cells, bytes);
  return block;
}

std::optional<CookedBlock> cook(const wire::Block& block, const wire::Version& version,
                                const features::FeaturesPointer& known, const Launch& launch,
                                KernelCache& kernels, const Path& scratch) {
  return Cook(block, version, known, launch, kernels, scratch).run();
}

}  // namespace jitstager::stager
