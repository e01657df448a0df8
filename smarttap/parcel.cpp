#include "smarttap/parcel.hpp"

namespace jitstager::tap {

std::vector<const Parcel::Part*> Parcel::parts() const {
  std::vector<const Part*> present;
  for (const Part* part : {&cooked, &raw}) {
    if (part->schema) present.push_back(part);
  }
  return present;
}

wire::Block Parcel::as_block(const Identity& identity, uint64_t first_step) const {
  wire::Block block{{identity.stream,
                     identity.rank,
                     identity.ranks,
                     first_step + step,
                     info,
                     0,
                     {},
                     interval_began,
                     began,
                     blocked,
                     remark,
                     dropped}};
  for (const Part* part : parts()) {
    wire::Section section{.schema = *part->schema, .rows = part->rows};
    section.offsets.resize(section.schema.size());
    if (part == &cooked) {
      block.frame.version = recipe->version;
      block.frame.parameters =
          describe(recipe->kernel->compilation().parameters, recipe->arguments);
      section.kind = wire::Section::Kind::cooked_records;
      section.records_in = progress.records_in;
      section.faults = progress.faults;
      section.runaways = progress.runaways;
    }
    char* base = nullptr;
    if (part->buffer) {
      base = part->buffer->mapping().data();
      section.region = {part->buffer->mapping().size(), part->buffer->file_offset()};
      for (size_t c = 0; c < section.offsets.size(); ++c) {
        section.offsets[c] = part->buffer->columns()[c] - base;
      }
    }
    block.tables.push_back(wire::view_section(section, base, nullptr));
    block.frame.sections.push_back(std::move(section));
  }
  return block;
}

}  // namespace jitstager::tap
