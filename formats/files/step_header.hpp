// Everything in a step file except its values.
#pragma once

#include <span>
#include <vector>

#include "formats/files/step_summary.hpp"
#include "formats/files/storage.hpp"

namespace jitstager::files {

constexpr uint32_t step_format_version = 2;

/// A small array that is stored beside a step's records.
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
};

struct StepHeader {
  StepSummary summary;
  wire::StepInfo info;
  wire::Version version;
  wire::Schema schema;
  std::vector<uint64_t> checksums;  ///< One for each column.
  Storage storage;
  std::vector<Dataset> annex;
};

}  // namespace jitstager::files
