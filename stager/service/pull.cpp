#include "stager/service/pull.hpp"

namespace jitstager::stager {

uint64_t memory_for(const wire::Frame& frame, bool mapped) {
  uint64_t bytes = 0;
  for (const wire::Section& section : frame.sections) {
    if (section.kind == wire::Section::Kind::subjects) continue;
    const int copies =
        (mapped ? 0 : 1) + (section.kind == wire::Section::Kind::raw_records ? 1 : 0);
    bytes += copies * section.rows * record_width(section.schema);
  }
  return bytes;
}

wire::Block map_block(const wire::Frame& frame, const posix::File& memory) {
  wire::Block block{frame};
  for (const wire::Section& section : frame.sections) {
    const auto mapping = std::make_shared<posix::Mapping>(memory, section.region.file_offset,
                                                          section.region.size, false);
    block.tables.push_back(wire::view_section(section, mapping->data(), mapping));
  }
  return block;
}

void read_block(const wire::Frame& frame, TapServer& taps, TapId tap,
                std::function<void(wire::Block)> done) {
  wire::Block block{frame};
  std::vector<transport::RemoteRange> ranges;
  for (const wire::Section& section : frame.sections) {
    const bool stays = section.kind == wire::Section::Kind::subjects;
    const wire::Table& table = block.tables.emplace_back(
        stays ? wire::Table{} : wire::Table::allocate(section.schema, section.rows));
    for (size_t c = 0; c < table.schema.size(); ++c) {
      ranges.push_back({section.region.address + section.offsets[c], section.region.key,
                        table.columns[c], table.bytes(c).size()});
    }
  }
  taps.read(tap, ranges, [block = std::move(block), done = std::move(done)] { done(block); });
}

}  // namespace jitstager::stager
