#include "formats/files/dump/dump_reader.hpp"

#include "formats/files/dump/text_frames.hpp"
#include "formats/files/dump/text_rows.hpp"
#include "formats/posix/error.hpp"

namespace jitstager::files {
namespace {

/// The first line that has words. The search ends where a reader would refuse a line as too long.
std::string_view first_line(ByteStream& bytes) {
  for (size_t start = 0;;) {
    const size_t end = bytes.view().find_first_of("\r\n", start);
    const bool is_last = end == std::string_view::npos;
    if (is_last && bytes.size() <= TextFrames::max_line_size && bytes.extend()) continue;
    const std::string_view line = bytes.view().substr(start, end - start);
    if (is_last || has_words(line)) return line;
    start = end + 1;
  }
}

}  // namespace

std::unique_ptr<StepSource> open_dump(const Path& path, const ReadOptions& options) {
  return open_dump(std::make_unique<ByteStream>(path, options));
}

std::unique_ptr<StepSource> open_dump(std::unique_ptr<ByteStream> bytes) {
  bytes->extend_to(8);
  const std::string_view start = bytes->view().substr(0, 8);
  if (start.starts_with("\xff\xfe") || start.starts_with("\xfe\xff")) {
    throw Error(bytes->name() + " is UTF-16 text; save it as UTF-8");
  }
  if (start.starts_with("\x89HDF")) {
    throw Error(bytes->name() + " is HDF5, which can be read only from a plain, uncompressed file");
  }
  // A binary dump starts with a 64-bit timestep or a small negative number, whose top byte no text
  // has.
  if (start.size() == 8 && (start[7] == '\0' || start[7] == '\xff')) {
    return open_binary_dump(std::move(bytes));
  }
  if (start.starts_with("\xef\xbb\xbf")) bytes->consume(3);
  const std::string_view line = first_line(*bytes);
  if (starts_yaml_dump(line)) return open_yaml_dump(std::move(bytes));
  if (is_xyz_count(line)) return open_xyz(std::move(bytes));
  return open_text_dump(std::move(bytes));
}

}  // namespace jitstager::files
