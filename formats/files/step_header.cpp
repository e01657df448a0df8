#include "formats/files/step_header.hpp"

#include <fmt/format.h>

#include "formats/posix/error.hpp"

namespace jitstager::files {

JITSTAGER_DEFINE_JSON(Storage, compression, precision)
JITSTAGER_DEFINE_JSON(Dataset, path, type, shape, bytes)
JITSTAGER_DEFINE_JSON_WITH_KEY(StepHeader, auxiliary, "annex", summary, info, version, schema,
                               checksums, storage, began, interval_began)

const Dataset* StepHeader::find(std::string_view path) const {
  const auto found = std::ranges::find(auxiliary, path, &Dataset::path);
  return found == auxiliary.end() ? nullptr : &*found;
}

Rows rows_of_piece(const StepHeader& header, int64_t piece) {
  const Dataset* keys = header.find("pieces/keys");
  if (keys == nullptr && header.summary.records_out == 0) return {};
  if (keys == nullptr) {
    throw UsageError(fmt::format("step {} of '{}' has no pieces, as --partition did not act on it",
                                 header.summary.step, header.summary.stream));
  }
  const auto known = keys->values<int64_t>();
  const auto offsets = header.find("pieces/row_offsets")->values<uint64_t>();
  const size_t index = std::ranges::find(known, piece) - known.begin();
  return index < known.size() ? Rows{offsets.at(index), offsets.at(index + 1)} : Rows{};
}

}  // namespace jitstager::files
