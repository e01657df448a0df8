#include "stager/service/pull.hpp"

#include <fcntl.h>

namespace jitstager::stager {

using Kind = wire::Section::Kind;

Request request_for(const wire::Frame& frame, bool mapped, double now) {
  Request request{frame.step, frame.rank, frame.ranks, frame.info.timestep, frame.info.attributes,
                  0,          0,          now};
  for (const wire::Section& section : frame.sections) {
    if (section.kind == Kind::subjects) continue;
    const uint64_t bytes = section.rows * record_width(section.schema);
    request.bytes += bytes;
    // A copy unless it is mapped, and at worst as much again once it is cooked.
    request.memory += (mapped ? 0 : bytes) + (section.kind == Kind::raw_records ? bytes : 0);
  }
  request.can_be_written = !frame.dropped && frame.slabs.empty() &&
                           std::ranges::none_of(frame.sections, [](const wire::Section& section) {
                             return section.kind == Kind::raw_records && section.rows > 0;
                           });
  return request;
}

StepMetadata count_rows(const wire::Frame& frame) {
  StepMetadata metadata{.summary = {frame.stream, frame.step, frame.info.timestep},
                        .info = frame.info,
                        .rank = frame.rank};
  for (const wire::Section& section : frame.sections) {
    if (section.kind != Kind::cooked_records) continue;
    metadata.schema = section.schema;
    metadata.summary.records_in = section.records_in;
    metadata.summary.records_out = section.rows;
  }
  return metadata;
}

wire::Block map_block(const wire::Frame& frame, const posix::File& memory) {
  const posix::File spilled =
      frame.spill_path.empty() ? posix::File() : posix::File(Path(frame.spill_path), O_RDONLY);
  wire::Block block{frame};
  for (const wire::Section& section : frame.sections) {
    const auto mapping = std::make_shared<posix::Mapping>(
        spilled ? spilled : memory, section.region.file_offset, section.region.size, false);
    block.tables.push_back(wire::view_section(section, mapping->data(), mapping));
  }
  return block;
}

wire::Block allocate_block(const wire::Frame& frame, wire::TablePool& pool, const Path& scratch) {
  wire::Block block{frame};
  for (const wire::Section& section : frame.sections) {
    block.tables.push_back(section.kind == Kind::subjects ? wire::Table{}
                           : scratch.empty()
                               ? pool.take(section.schema, section.rows)
                               : wire::Table::allocate(section.schema, section.rows, scratch));
  }
  return block;
}

void read_portion(const wire::Block& block, const Grant& grant, TapServer& taps, TapId tap,
                  std::function<void()> done) {
  std::vector<transport::RemoteRange> ranges;
  uint64_t start = 0;  // Of each column, as if they all lay end to end.
  for (size_t s = 0; s < block.tables.size(); ++s) {
    const wire::Section& section = block.frame.sections[s];
    const wire::Table& table = block.tables[s];
    for (size_t c = 0; c < table.schema.size(); start += table.bytes(c++).size()) {
      const uint64_t first = std::max(start, grant.offset);
      const uint64_t end = std::min(start + table.bytes(c).size(), grant.offset + grant.bytes);
      if (first >= end) continue;
      ranges.push_back({section.region.address + section.offsets[c] + (first - start),
                        section.region.key, table.columns[c] + (first - start), end - first});
    }
  }
  taps.read(tap, ranges, [tables = block.tables, done = std::move(done)] { done(); });
}

}  // namespace jitstager::stager
