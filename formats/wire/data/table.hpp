// Records in memory, as one packed array per column.
#pragma once

#include <cstdint>
#include <cstring>
#include <filesystem>
#include <memory>
#include <span>
#include <string_view>
#include <vector>

#include "formats/wire/data/schema.hpp"

namespace jitstager::wire {

/// Copies share the values, which only whoever allocated them may write.
struct Table {
  Schema schema;
  uint64_t rows = 0;
  std::vector<char*> columns;
  std::shared_ptr<const void> owner;  ///< Keeps the values alive.

  /// Room for `rows` zeroed rows. Large tables take memory only where they are written, and lie
  /// in an unnamed file in `scratch` if that is given.
  static Table allocate(Schema schema, uint64_t rows, const std::filesystem::path& scratch = {});
  /// The bytes that lay_out() needs.
  static uint64_t room_for(const Schema& schema, uint64_t rows);
  /// A table in memory that `owner` keeps alive. Its columns are as aligned as `memory`, up to 64.
  static Table lay_out(Schema schema, uint64_t rows, char* memory,
                       std::shared_ptr<const void> owner);

  std::string_view bytes(size_t column) const {
    return {columns[column], rows * width(schema[column].type)};
  }
  template <class Value>
  Value at(size_t column, uint64_t row) const {
    Value value;
    std::memcpy(&value, columns[column] + row * sizeof value, sizeof value);
    return value;
  }
  /// A value as a double; NaN for text.
  double number(size_t column, uint64_t row) const;
  Table slice(uint64_t first, uint64_t count) const;
  Table select(const std::vector<size_t>& indices) const;
  /// With the columns of `more`, which has as many rows, after ours.
  Table beside(const Table& more) const;
  /// Copies the listed rows to those of `into` from `first` on.
  void take(std::span<const uint64_t> picks, const Table& into, uint64_t first = 0) const;
  Table take(std::span<const uint64_t> picks) const;

  uint64_t size_in_bytes() const { return rows * record_width(schema); }
  /// For a column that is aligned, as those from allocate() are.
  template <class Value>
  Value* values(size_t column) const {
    return reinterpret_cast<Value*>(columns[column]);
  }
};

/// The rows of tables that have one schema, in order. There must be at least one table.
Table concatenate(const std::vector<Table>& tables);
/// The same, in memory of its own even for one table, and with `schema` even for none.
Table copy_of(const Schema& schema, const std::vector<Table>& tables);

uint64_t total_rows(const std::vector<Table>& tables);
/// Fills `into` with the rows of the tables, in order. A few threads share a large copy.
void copy_rows(const std::vector<Table>& tables, const Table& into);

/// Packs `count` values that lie `stride` bytes apart. Text ends at a zero byte or at the stride.
void pack_values(Type type, const char* from, int64_t stride, uint64_t count, char* into);

}  // namespace jitstager::wire
