#include "formats/wire/messages/block.hpp"

#include <fcntl.h>
#include <fmt/format.h>
#include <xxhash.h>

#include "formats/posix/error.hpp"

namespace jitstager::wire {
namespace {

constexpr std::array<char, 8> spill_magic = {'J', 'S', 'F', 'R', 'A', 'M', 'E', '\n'};

struct Preamble {
  std::array<char, 8> magic = spill_magic;
  uint32_t version = spill_format_version;
  uint32_t frame_size = 0;  ///< A multiple of 8.
  uint64_t checksum = 0;    ///< XXH3 of all that follows the preamble.
};

std::string_view padding_after(size_t size) {
  static constexpr std::array<char, 8> zeros{};
  return {zeros.data(), posix::round_up(size, 8) - size};
}

/// Takes the preamble off the front of a spill file's bytes.
Preamble take_preamble(std::string_view& bytes) {
  Preamble preamble;
  if (bytes.size() < sizeof preamble) throw Error("it is too short to be a spill file");
  std::memcpy(&preamble, bytes.data(), sizeof preamble);
  bytes.remove_prefix(sizeof preamble);
  if (preamble.magic != spill_magic) throw Error("it is not a spill file");
  if (preamble.version > spill_format_version) {
    throw Error(fmt::format("its format version, {}, needs a newer JITStager", preamble.version));
  }
  return preamble;
}

Frame decode_frame(const Preamble& preamble, std::string_view bytes) {
  Message message = decode_message(bytes.substr(0, preamble.frame_size));
  if (!std::holds_alternative<Frame>(message)) throw Error("it holds no frame");
  Frame frame = std::get<Frame>(std::move(message));
  if (frame.tap == 0) frame.tap = preamble.checksum & ~uint64_t{1};
  return frame;
}

}  // namespace

Table view_section(const Section& section, char* base, std::shared_ptr<const void> owner) {
  Table table{section.schema, section.rows, {}, std::move(owner)};
  for (const uint64_t offset : section.offsets) table.columns.push_back(base + offset);
  return table;
}

void write_spill_file(const Path& path, const Block& block) {
  Frame frame = block.frame;
  std::vector<std::string_view> pieces(2);  // The preamble and the frame come first.
  uint64_t end = 0;
  for (size_t s = 0; s < frame.sections.size(); ++s) {
    Section& section = frame.sections[s];
    section.region = {.file_offset = end};
    for (size_t c = 0; c < section.schema.size(); ++c) {
      const std::string_view values = block.tables[s].bytes(c);
      pieces.insert(pieces.end(), {values, padding_after(values.size())});
      section.offsets[c] = section.region.size;
      section.region.size += posix::round_up(values.size(), 8);
    }
    end += section.region.size;
  }
  std::string encoded = encode(frame);
  encoded += padding_after(encoded.size());
  pieces[1] = encoded;

  const std::unique_ptr<XXH3_state_t, decltype(&XXH3_freeState)> hash(XXH3_createState(),
                                                                      XXH3_freeState);
  XXH3_64bits_reset(hash.get());
  for (const std::string_view piece : pieces) {
    XXH3_64bits_update(hash.get(), piece.data(), piece.size());
  }
  const Preamble preamble{.frame_size = static_cast<uint32_t>(encoded.size()),
                          .checksum = XXH3_64bits_digest(hash.get())};
  pieces[0] = {reinterpret_cast<const char*>(&preamble), sizeof preamble};
  posix::publish_file(path, pieces, posix::Durability::synced);
}

Frame read_spill_frame(const Path& path) {
  const posix::File file(path, O_RDONLY);
  const posix::Mapping mapping(file, 0, file.size(), false);
  try {
    std::string_view bytes = mapping.bytes();
    const Preamble preamble = take_preamble(bytes);
    return decode_frame(preamble, bytes);
  } catch (const Error& error) {
    throw Error(fmt::format("cannot use {}: {}", path.string(), error.what()));
  }
}

Block decode_spill(std::string_view bytes, const std::shared_ptr<const void>& owner) {
  const Preamble preamble = take_preamble(bytes);
  if (preamble.frame_size > bytes.size() ||
      preamble.checksum != XXH3_64bits(bytes.data(), bytes.size())) {
    throw Error("it is damaged: its checksum does not match");
  }
  Block block{decode_frame(preamble, bytes)};
  bytes.remove_prefix(preamble.frame_size);
  for (const Section& section : block.frame.sections) {
    const Region& region = section.region;
    if (region.file_offset > bytes.size() || region.size > bytes.size() - region.file_offset) {
      throw Error("a section lies outside the file");
    }
    block.tables.push_back(
        view_section(section, const_cast<char*>(bytes.data()) + region.file_offset, owner));
  }
  return block;
}

Block read_spill_file(const Path& path) {
  const posix::File file(path, O_RDONLY);
  const auto mapping = std::make_shared<posix::Mapping>(file, 0, file.size(), false);
  try {
    Block block = decode_spill(mapping->bytes(), mapping);
    block.frame.spill_path = path;
    for (size_t s = 0; s < block.tables.size(); ++s) {
      Section& section = block.frame.sections[s];
      section.region = {mapping->size()};
      for (size_t c = 0; c < section.offsets.size(); ++c)
        section.offsets[c] = block.tables[s].columns[c] - mapping->data();
    }
    return block;
  } catch (const Error& error) {
    throw Error(fmt::format("cannot use {}: {}", path.string(), error.what()));
  }
}

}  // namespace jitstager::wire
