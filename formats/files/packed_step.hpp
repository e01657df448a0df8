// A step as a span of extents in a pack.
#pragma once

#include "formats/files/step_header.hpp"
#include "formats/files/stripe_writer.hpp"
#include "formats/wire/run/pack.hpp"

namespace jitstager::files {

/// Knows a span's size before it has a place, so that writers need only be told offsets.
class SpanPlan {
 public:
  /// `first_rows` are those of each writer, and then the end.
  SpanPlan(const StepHeader& header, const std::vector<uint64_t>& first_rows);

  uint64_t size() const { return offsets_.back(); }
  /// Of each writer's extent from the span's start. One without rows has none.
  const std::vector<uint64_t>& offsets() const { return offsets_; }
  void write_header(const posix::File& pack, uint64_t offset, const WriteOptions& options) const;

 private:
  uint64_t step_;
  std::string payload_;
  std::vector<uint64_t> offsets_;
};

/// One writer's extent.
void write_packed_rows(const posix::File& pack, uint64_t offset, uint64_t step, uint64_t first_row,
                       const std::vector<wire::Table>& tables, const WriteOptions& options);

class PackedStep {
 public:
  /// Throws Error if the header is damaged.
  PackedStep(const Path& pack, uint64_t offset);

  const StepHeader& header() const { return header_; }
  /// Fills a table of one column.
  void read(size_t column, uint64_t first_row, const wire::Table& into) const;
  /// Throws Error unless every byte of the span is sound.
  void verify() const;

 private:
  posix::File file_;
  wire::Span span_;
  StepHeader header_;
  std::vector<uint64_t> first_rows_;
  std::vector<uint64_t> offsets_;
};

}  // namespace jitstager::files
