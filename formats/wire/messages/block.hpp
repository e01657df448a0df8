// A block with its values at hand, and its form as a self-describing spill file.
#pragma once

#include <memory>
#include <string_view>
#include <vector>

#include "formats/posix/file.hpp"
#include "formats/wire/data/table.hpp"
#include "formats/wire/messages/messages.hpp"

namespace jitstager::wire {

constexpr uint32_t spill_format_version = 4;

struct Block {
  Frame frame;
  std::vector<Table> tables;  ///< The values of each section.
};

/// The values of a section whose region starts at `base`.
Table view_section(const Section& section, char* base, std::shared_ptr<const void> owner);

/// Writes the file whole and synced, or not at all.
void write_spill_file(const Path& path, const Block& block);
/// The frame then names the file, and its regions are the whole of that, so that it can be offered.
Block read_spill_file(const Path& path);
/// Reads only the frame, so it does not notice damage to the values.
Frame read_spill_frame(const Path& path);

/// Checks and decodes a spill file's bytes, which the block then points into.
Block decode_spill(std::string_view bytes, const std::shared_ptr<const void>& owner);

}  // namespace jitstager::wire
