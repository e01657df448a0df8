// Writes and reads a step in a pack, the single file of `--layout packed`. There a step is a span
// of checksummed extents: one for the header, then one for each writer's rows.
#pragma once

#include "formats/files/shared_file.hpp"
#include "formats/files/step_header.hpp"
#include "formats/files/stripe_writer.hpp"
#include "formats/wire/run/pack.hpp"

namespace jitstager::files {

/// The layout of a step's span. It is worked out before the span has a place in the pack, so that
/// each writer needs to be told only an offset.
class SpanPlan {
 public:
  /// `first_rows` holds each writer's first row, followed by the total number of rows.
  SpanPlan(const StepHeader& header, const std::vector<uint64_t>& first_rows);

  uint64_t size() const { return offsets_.back(); }
  /// The offset of each writer's extent from the span's start. A writer without rows has no extent.
  const std::vector<uint64_t>& offsets() const { return offsets_; }
  void write_header(const posix::File& pack, uint64_t offset, const WriteOptions& options) const;

 private:
  uint64_t step_;
  std::string payload_;
  std::vector<uint64_t> offsets_;
};

/// Writes one writer's rows as an extent at `offset`. `ends` is as in set_ends_aside().
void write_packed_rows(const posix::File& pack, uint64_t offset, uint64_t step, uint64_t first_row,
                       const std::vector<wire::Table>& tables, const WriteOptions& options,
                       std::vector<Fragment>* ends = nullptr);

class PackedStep {
 public:
  /// Throws Error if the header is damaged.
  PackedStep(const Path& pack, uint64_t offset);

  const StepHeader& header() const { return header_; }
  /// Reads `into.rows` values of one column, from `first_row` on.
  void read(size_t column, uint64_t first_row, const wire::Table& into) const;
  /// Throws Error unless every extent of the span matches its checksum.
  void verify() const;

 private:
  posix::File file_;
  wire::Span span_;
  StepHeader header_;
  std::vector<uint64_t> first_rows_;
  std::vector<uint64_t> offsets_;
};

}  // namespace jitstager::files
