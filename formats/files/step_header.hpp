// Everything in a step file except its values.
#pragma once

#include <span>
#include <vector>

#include "formats/files/step_summary.hpp"
#include "formats/files/storage.hpp"

namespace jitstager::files {

constexpr uint32_t step_format_version = 4;

/// An auxiliary dataset: a small array, such as a histogram or an index, stored beside the records.
struct Dataset {
  std::string path;
  wire::Type type = wire::Type::u8;
  std::vector<uint64_t> shape;  ///< Empty for a single value.
  std::string bytes;

  /// For doubles and 64-bit counts.
  template <class Value>
  static Dataset of(std::string path, std::span<const Value> values) {
    static_assert(sizeof(Value) == 8);
    return {std::move(path),
            std::is_integral_v<Value> ? wire::Type::u64 : wire::Type::f64,
            {values.size()},
            {reinterpret_cast<const char*>(values.data()), values.size_bytes()}};
  }
  static Dataset of_bytes(std::string path, const std::string& bytes) {
    return {std::move(path), wire::Type::u8, {bytes.size()}, bytes};
  }
  template <class Value>
  std::vector<Value> values() const {
    std::vector<Value> all(bytes.size() / sizeof(Value));
    std::copy_n(bytes.data(), all.size() * sizeof(Value), reinterpret_cast<char*>(all.data()));
    return all;
  }
};

struct StepHeader {
  StepSummary summary;
  wire::StepInfo info;
  wire::Version version;
  wire::Schema schema;
  std::vector<uint64_t> checksums;  ///< One for each column.
  Storage storage;
  std::vector<Dataset> auxiliary;
  /// The wall times at which the step, and the compute interval before it, began; 0 if unknown.
  double began = 0;
  double interval_began = 0;

  /// Returns the auxiliary dataset with that path, or null if there is none.
  const Dataset* find(std::string_view path) const;
};

/// Decides from its path whether an auxiliary dataset is to be read.
using DatasetChoice = std::function<bool(const std::string&)>;
inline bool all_datasets(const std::string& /*path*/) { return true; }
inline bool no_datasets(const std::string& /*path*/) { return false; }
inline DatasetChoice datasets_under(const std::string& prefix) {
  return [prefix](const std::string& path) { return path.starts_with(prefix); };
}

/// Takes consecutive cells of an array, in C order, as a table of one column.
using CellSink = std::function<void(uint64_t first, const wire::Table& cells)>;
using ArrayReader = std::function<void(const grid::Array&, const CellSink&)>;

/// An index describes a step in blocks of this many rows.
constexpr uint64_t index_block_rows = 4096;

/// Consecutive rows of a step.
struct Rows {
  uint64_t first = 0;
  uint64_t end = 0;
};

/// The rows of one piece of a partitioned step, by its key; none if it has no such piece.
/// Throws UsageError if the step is not partitioned.
Rows rows_of_piece(const StepHeader& header, int64_t piece);

JITSTAGER_DECLARE_JSON(Storage);
JITSTAGER_DECLARE_JSON(Dataset);
JITSTAGER_DECLARE_JSON(StepHeader);

}  // namespace jitstager::files
