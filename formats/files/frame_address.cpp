#include "formats/files/frame_address.hpp"

#include <fcntl.h>
#include <fmt/format.h>

#include "formats/files/dump/text_rows.hpp"
#include "formats/files/stored_step.hpp"
#include "formats/posix/error.hpp"

namespace jitstager::files {

JITSTAGER_DEFINE_JSON(TextMark, offset, line, row)
JITSTAGER_DEFINE_JSON(FrameAddress, path, offset, marks)

wire::Table load_rows(const InputStep& step, uint64_t first, uint64_t end) {
  const FrameAddress& address = step.address.value();
  if (address.marks.empty()) {
    const wire::Location location{address.path, address.offset};
    const StepHeader header = read_step_header(location, step.stream, step.index, no_datasets);
    return read_step_rows(location, header, {{first, end}}).select(given_columns(header.schema));
  }
  const posix::File file(Path(address.path), O_RDONLY);
  wire::Table table = wire::Table::allocate(step.schema, end - first);
  std::string text;
  for (auto mark = std::ranges::lower_bound(address.marks, first, {}, &TextMark::row);
       mark->row < end; ++mark) {
    text.resize(mark[1].offset - mark->offset);
    file.read_at(mark->offset, text.data(), text.size());
    if (const std::optional<BadRow> bad = parse_rows(text, table, mark->row - first))
      throw Error(
          fmt::format("{}, line {}: {}", address.path, bad->line + mark->line + 1, bad->cause));
  }
  return table;
}

}  // namespace jitstager::files
