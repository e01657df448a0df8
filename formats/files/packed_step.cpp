#include "formats/files/packed_step.hpp"

#include <fcntl.h>
#include <fmt/format.h>
#include <xxhash.h>

#include "formats/posix/error.hpp"

namespace jitstager::files {
namespace {

using wire::ExtentHead;

std::vector<uint64_t> lay_out(uint64_t header_size, const std::vector<uint64_t>& first_rows,
                              const wire::Schema& schema) {
  std::vector<uint64_t> offsets{wire::extent_size(header_size)};
  for (size_t w = 0; w + 1 < first_rows.size(); ++w) {
    const uint64_t rows = first_rows[w + 1] - first_rows[w];
    offsets.push_back(offsets.back() +
                      (rows > 0 ? wire::extent_size(rows * record_width(schema)) : 0));
  }
  return offsets;
}

void write_extent(const posix::File& pack, uint64_t offset, ExtentHead head,
                  std::vector<std::string_view> pieces, const WriteOptions& options,
                  std::vector<Fragment>* ends = nullptr) {
  for (const std::string_view bytes : pieces) head.size += bytes.size();
  pieces.emplace(pieces.begin(), reinterpret_cast<const char*>(&head), sizeof head);
  const std::unique_ptr<XXH3_state_t, decltype(&XXH3_freeState)> hash(XXH3_createState(),
                                                                      XXH3_freeState);
  XXH3_64bits_reset(hash.get());
  for (const std::string_view bytes : pieces)
    XXH3_64bits_update(hash.get(), bytes.data(), bytes.size());
  const uint64_t checksum = XXH3_64bits_digest(hash.get());
  pieces.emplace_back(reinterpret_cast<const char*>(&checksum), sizeof checksum);
  const OwnPages own = set_ends_aside(offset, pieces, ends);
  StripeWriter writer(pack, own.offset, own.size, options);
  for (const std::string_view bytes : own.pieces) writer.write(bytes);
}

[[noreturn]] void fail(const posix::File& pack, uint64_t offset) {
  throw Error(fmt::format("{} is damaged: the step at byte {} does not match its checksum",
                          pack.name(), offset));
}

}  // namespace

SpanPlan::SpanPlan(const StepHeader& header, const std::vector<uint64_t>& first_rows)
    : step_(header.summary.step),
      payload_(header.summary.stream + '\0' +
               to_binary({{"header", header}, {"first_rows", first_rows}})),
      offsets_(lay_out(payload_.size(), first_rows, header.schema)) {}

void SpanPlan::write_header(const posix::File& pack, uint64_t offset,
                            const WriteOptions& options) const {
  write_extent(pack, offset, {.step = step_, .number = size()}, {payload_}, options);
}

void write_packed_rows(const posix::File& pack, uint64_t offset, uint64_t step, uint64_t first_row,
                       const std::vector<wire::Table>& tables, const WriteOptions& options,
                       std::vector<Fragment>* ends) {
  std::vector<std::string_view> payload;
  for (size_t c = 0; c < tables.at(0).schema.size(); ++c) {
    for (const wire::Table& table : tables) payload.push_back(table.bytes(c));
  }
  write_extent(pack, offset, {.kind = ExtentHead::rows, .step = step, .number = first_row},
               std::move(payload), options, ends);
}

PackedStep::PackedStep(const Path& pack, uint64_t offset) : file_(pack, O_RDONLY) {
  ExtentHead head;
  file_.read_at(offset, reinterpret_cast<char*>(&head), sizeof head);
  if (head.size > file_.size()) fail(file_, offset);
  std::string bytes(wire::extent_size(head.size), '\0');
  file_.read_at(offset, bytes.data(), bytes.size());
  const std::optional<std::string_view> payload = open_extent(bytes, head);
  if (!payload || head.kind != ExtentHead::header) fail(file_, offset);
  const Json json = from_binary(payload->substr(payload->find('\0') + 1));
  json.at("header").get_to(header_);
  json.at("first_rows").get_to(first_rows_);
  span_ = {header_.summary.stream, head.step, offset, head.number};
  header_.summary.bytes_stored = span_.size;
  offsets_ = lay_out(head.size, first_rows_, header_.schema);
}

void PackedStep::read(size_t column, uint64_t first_row, const wire::Table& into) const {
  const size_t size = width(header_.schema.at(column).type);
  size_t before = 0;
  for (size_t c = 0; c < column; ++c) before += width(header_.schema[c].type);
  for (size_t w = 0; w + 1 < first_rows_.size(); ++w) {
    const uint64_t first = std::max(first_row, first_rows_[w]);
    const uint64_t end = std::min(first_row + into.rows, first_rows_[w + 1]);
    if (first >= end) continue;
    const uint64_t within =
        (first_rows_[w + 1] - first_rows_[w]) * before + (first - first_rows_[w]) * size;
    file_.read_at(span_.offset + offsets_[w] + sizeof(ExtentHead) + within,
                  into.columns[0] + (first - first_row) * size, (end - first) * size);
  }
}

void PackedStep::verify() const {
  if (wire::find_spans(file_, span_.offset, span_.offset + span_.size).empty())
    fail(file_, span_.offset);
}

}  // namespace jitstager::files
