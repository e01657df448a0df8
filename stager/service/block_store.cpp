#include "stager/service/block_store.hpp"

#include <fcntl.h>

#include "formats/files/hdf5/step_writer.hpp"
#include "formats/posix/console.hpp"
#include "smarttap/transport/memory_file.hpp"

namespace jitstager::stager {
namespace {

/// Each read costs a round trip. So a range is joined to the last if both ends have the same
/// padding between them, as they have for a section that the tap has packed.
void add_range(std::vector<transport::RemoteRange>& ranges, const transport::RemoteRange& range,
               bool follows_in_table) {
  constexpr uint64_t most_padding = 128;
  if (follows_in_table) {
    transport::RemoteRange& last = ranges.back();
    const auto distance = static_cast<uint64_t>(range.into - last.into);
    if (range.address - last.address == distance && distance - last.size <= most_padding) {
      last.size = distance + range.size;
      return;
    }
  }
  ranges.push_back(range);
}

/// The parts of a block's columns that a grant covers, as if the columns all lay end to end.
std::vector<transport::RemoteRange> ranges_of(const wire::Block& block, const Grant& grant) {
  std::vector<transport::RemoteRange> ranges;
  uint64_t start = 0;
  for (size_t s = 0; s < block.tables.size(); ++s) {
    const wire::Section& section = block.frame.sections[s];
    const wire::Table& table = block.tables[s];
    const size_t of_earlier_tables = ranges.size();
    for (size_t c = 0; c < table.schema.size(); start += table.bytes(c++).size()) {
      const uint64_t first = std::max(start, grant.offset);
      const uint64_t end = std::min(start + table.bytes(c).size(), grant.offset + grant.bytes);
      if (first >= end) continue;
      add_range(ranges,
                {section.region.address + section.offsets[c] + (first - start), section.region.key,
                 table.columns[c] + (first - start), end - first},
                ranges.size() > of_earlier_tables);
    }
  }
  return ranges;
}

}  // namespace

void BlockStore::note_connected(event::TapConnected& tap) {
  if (launch_.taps.transport == wire::Transport::fabric) return;
  auto memory = transport::MemoryFile::open(tap.hello.memory_path, tap.hello.memory_name);
  tap.is_mapped = memory.has_value();
  if (memory) memories_[tap.connection] = {std::move(*memory)};
}

void BlockStore::note_offer(const wire::Frame& frame) {
  shapes_[frame.stream].takes_interval = frame.takes_interval;
  for (const wire::Section& section : frame.sections) {
    if (section.kind != wire::Section::Kind::raw_records || section.schema.empty()) continue;
    wire::Layout& known = shapes_[frame.stream].layout;
    auto attributes = frame.info.numeric_attribute_names();
    if (known.columns != section.schema || known.attributes != attributes)
      known = wire::packed_layout(section.schema, std::move(attributes));
  }
}

BlockStore::Block* BlockStore::find(uint64_t session, uint64_t step, uint32_t rank) {
  return shards_.contains(session) ? &shards_[session].steps[step].blocks[rank] : nullptr;
}

void BlockStore::run(const action::OpenShard& open) {
  shards_[open.session].stream = open.stream;
  write_queue_.settle(open.stream, open.first_step);
}

void BlockStore::run(const action::VetForTap& vet) {
  const wire::VetRequest& request = vet.request;
  if (request.op.array.empty()) shapes_[vet.stream].layout = request.layout;
  workers_.vetting.run(
      [&kernels = kernels_, plan = jit::plan_for(request.op, request.layout, request.variant)] {
        return kernels.compile(plan)->ok();
      },
      [this, tap = vet.connection, ticket = request.ticket](std::future<bool> accepted) {
        try {
          taps_.send(tap, wire::VetResult{ticket, accepted.get()});
        } catch (const std::exception& error) {
          warn(error.what());
          taps_.send(tap, wire::VetResult{.ticket = ticket, .ask_again = true});
        }
      });
}

void BlockStore::run(const action::SendRemembered& send) {
  auto& at_tap = rows_at_tap_[send.connection];
  if (!at_tap) at_tap = std::make_shared<features::RememberedTable>();
  workers_.cooking.run(
      [send, at_tap] {
        const features::RememberedTable nothing;
        const features::RememberedUpdate update =
            (send.table ? *send.table : nothing).update_for(*at_tap, send.ids);
        *at_tap = at_tap->updated(update, 0);
        return to_binary(update);
      },
      [this, tap = send.connection, step = send.step](std::future<std::string> update) {
        taps_.send(tap, wire::RememberedRows{step, update.get()});
      });
}

/// A process may have only vm.max_map_count mappings, and a few hundred taps can have more blocks
/// than that in flight. Past half of that count, a section is copied.
wire::Table BlockStore::map_section(MappedFile& from, const wire::Section& section) {
  static const long most_mappings =
      std::atol(posix::read_file("/proc/sys/vm/max_map_count").c_str()) / 2;
  const wire::Region& region = section.region;
  for (const auto& known : from.recent) {
    if (known && known->offset == region.file_offset && known->mapping.size() == region.size)
      return wire::view_section(section, known->mapping.data(), known);
  }
  if (mapping_count_.use_count() > most_mappings) {
    wire::Table table = wire::Table::allocate(section.schema, section.rows);
    for (size_t c = 0; c < section.schema.size(); ++c)
      from.file.read_at(region.file_offset + section.offsets[c], table.columns[c],
                        table.bytes(c).size());
    return table;
  }
  const auto mapped = std::make_shared<MappedRegion>(MappedRegion{
      region.file_offset, {from.file, region.file_offset, region.size, false}, mapping_count_});
  from.recent = {mapped, from.recent[0]};
  return wire::view_section(section, mapped->mapping.data(), mapped);
}

/// Maps the tap's own buffers or its spill file, which stay as they are until the step is released.
/// Or else makes room for the values that fi_read will bring.
void BlockStore::make_room(const action::Pull& pull, Block& block) {
  const wire::Frame& frame = *pull.frame;
  block.raw = {frame};
  block.pull_began = run_time();
  block.is_mapped = memories_.contains(pull.connection);
  if (pull.grant.in_scratch) block.scratch = wire::RunDirectory(launch_.out).live();
  MappedFile spilled;
  if (block.is_mapped && !frame.spill_path.empty())
    spilled.file = posix::File(Path(frame.spill_path), O_RDONLY);
  for (const wire::Section& section : frame.sections) {
    wire::Table& table = block.raw.tables.emplace_back();
    if (block.is_mapped) {
      table = map_section(spilled.file ? spilled : memories_[pull.connection], section);
    } else if (section.kind != wire::Section::Kind::subjects) {
      table = block.scratch.empty()
                  ? pool_.take(section.schema, section.rows)
                  : wire::Table::allocate(section.schema, section.rows, block.scratch);
    }
  }
}

void BlockStore::run(const action::Pull& pull) {
  const Grant& grant = pull.grant;
  Block& block = *find(grant.stream, grant.step, grant.rank);
  try {
    if (pull.frame) make_room(pull, block);
  } catch (const Error& error) {
    workers_.events.emplace_back(event::Pulled{grant, error.what()});
    return;
  }
  if (block.is_mapped) return note_pulled(grant);
  // The callback owns the tables until the fabric has let go of them.
  taps_.read(pull.connection, ranges_of(block.raw, grant),
             [this, grant, tables = block.raw.tables] { note_pulled(grant); });
}

void BlockStore::note_pulled(const Grant& grant) {
  if (Block* block = find(grant.stream, grant.step, grant.rank)) block->pull_ended = run_time();
  workers_.events.emplace_back(event::Pulled{grant});
}

void BlockStore::run(const action::Cook& cook) {
  const Block& block = *find(cook.session, cook.step, cook.rank);
  workers_.cooking.run(
      [&launch = launch_, &kernels = kernels_, &raw_steps = raw_steps_, cook, raw = block.raw,
       scratch = block.scratch] {
        if (cook.keeps_raw) raw_steps.keep(raw, scratch);
        return stager::cook(raw, cook.version, cook.features, launch, kernels, scratch);
      },
      [this, result = event::Cooked{cook.session, cook.step, cook.rank}](
          std::future<std::optional<CookedBlock>> cooked) {
        workers_.events.emplace_back(
            Workers::attempt(result, [&](event::Cooked& filled) { keep(cooked.get(), filled); }));
      });
}

void BlockStore::keep(std::optional<CookedBlock> cooked, event::Cooked& result) {
  Block* block = find(result.session, result.step, result.rank);
  if (!cooked || block == nullptr) return;
  StepMetadata& metadata = result.metadata.emplace(std::move(cooked->metadata));
  metadata.summary.transport = block->is_mapped ? "mapped" : "fabric";
  metadata.ready += clock_offset_;
  metadata.timing.queued =
      std::max(0.0, block->pull_began - metadata.began - metadata.timing.blocked);
  metadata.timing.pulled = block->pull_ended - block->pull_began;
  metadata.timing.processed = metadata.ready - block->pull_ended;
  result.has_own_values = cooked->own_subjects.has_value();
  if (cooked->tap_subjects)
    result.tap_values = cooked->tap_subjects->schema.empty() ? event::TapValues::only_at_tap
                                                             : event::TapValues::also_mapped;
  if (!metadata.is_only_summarised) block->raw = {};
  block->cooked = std::move(*cooked);
}

void BlockStore::run(const action::CountValues& count) {
  const CookedBlock& block = find(count.session, count.step, count.rank)->cooked;
  workers_.cooking.run(
      [queries = count.queries, values = count.of_tap ? *block.tap_subjects : *block.own_subjects] {
        return answer(queries, values);
      },
      [this, session = count.session](std::future<features::RangeCountsList> counts) {
        workers_.events.emplace_back(event::ValuesCounted{session, counts.get()});
      });
}

void BlockStore::run(const action::QueueWrites& queue) {
  Shard& shard = shards_.at(queue.session);
  Step& step = shard.steps.at(queue.step);
  step.arrays = std::make_shared<grid::ArrayWrites>();
  for (auto& [rank, block] : step.blocks) {
    if (const auto own = std::move(block.cooked.data.arrays)) step.arrays->append(std::move(*own));
  }
  if (queue.is_readable && step.arrays->are_final)
    write_queue_.offer(shard.stream, queue.step, queue.ranks, step.arrays);
  if (queue.arrays.empty()) return;
  shapes_[shard.stream].arrays = queue.arrays;
  shapes_[shard.stream].info = queue.info;
}

void BlockStore::run(const action::WriteBlock& write) {
  Step& step = shards_.at(write.session).steps.at(write.step);
  if (!step.write_failure) step.write_failure = std::make_shared<std::exception_ptr>();
  workers_.storing.run(
      [&launch = launch_, write,
       tables = std::exchange(step.blocks.at(write.rank).cooked.data.tables, {}),
       failure = step.write_failure] {
        if (!write.reservation || *failure) return;
        try {
          fill_step_file(open_unfinished(launch, *write.reservation), write.reservation->offsets,
                         write.first_row, tables);
        } catch (const std::exception&) {
          *failure = std::current_exception();
        }
      },
      [this, written = event::BlockWritten{write.session, write.step, write.rank}](
          const std::future<void>& /*done*/) { workers_.events.emplace_back(written); });
}

LocalData BlockStore::hand_over(uint64_t session, uint64_t index) {
  LocalData local;
  if (!shards_.contains(session)) return local;
  Shard& shard = shards_[session];
  local.bytes_stolen = [&queue = write_queue_, stream = shard.stream] {
    return queue.take_stolen(stream);
  };
  if (!shard.steps.contains(index)) return local;
  Step& step = shard.steps[index];
  for (auto& [rank, block] : step.blocks) {
    local.data.append(std::exchange(block.cooked.data, {}));
    local.is_borrowed |= block.is_mapped;
  }
  local.data.arrays = step.arrays;
  local.has_written = step.write_failure != nullptr;
  local.write_failure = step.write_failure;
  return local;
}

void BlockStore::run(const action::FreeStep& free) {
  Shard& shard = shards_.at(free.session);
  pool_.age();
  write_queue_.settle(shard.stream, free.step + 1);
  shard.steps.erase(free.step);
}

void BlockStore::run(const action::CloseShard& close) {
  write_queue_.withdraw(shards_.extract(close.session).mapped().stream);
}

}  // namespace jitstager::stager
