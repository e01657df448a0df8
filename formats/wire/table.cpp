#include "formats/wire/table.hpp"

#include <algorithm>
#include <cmath>

#include "formats/posix/file.hpp"

namespace jitstager::wire {

Table Table::allocate(Schema schema, uint64_t rows, const Path& scratch) {
  Table table{std::move(schema), rows};
  std::vector<uint64_t> offsets;
  uint64_t size = 0;
  for (const Column& column : table.schema) {
    offsets.push_back(size);
    size += posix::round_up(rows * width(column.type), 64) + 64;
  }
  char* base = nullptr;
  if (size < 256 * 1024) {
    const auto memory = std::make_shared<std::vector<char>>(size);
    base = memory->data();
    table.owner = memory;
  } else {
    const auto memory = std::make_shared<posix::Mapping>(
        scratch.empty() ? posix::Mapping(size) : posix::map_scratch(scratch, size));
    base = memory->data();
    table.owner = memory;
  }
  for (const uint64_t offset : offsets) table.columns.push_back(base + offset);
  return table;
}

double Table::number(size_t column, uint64_t row) const {
  return visit_type(schema[column].type, [&]<class Value>(Value) -> double {
    if constexpr (std::is_arithmetic_v<Value>) return static_cast<double>(at<Value>(column, row));
    return NAN;
  });
}

Table Table::slice(uint64_t first, uint64_t count) const {
  Table part = *this;
  part.rows = count;
  for (size_t c = 0; c < schema.size(); ++c) part.columns[c] += first * width(schema[c].type);
  return part;
}

Table Table::select(const std::vector<size_t>& indices) const {
  Table part{{}, rows, {}, owner};
  for (const size_t index : indices) {
    part.schema.push_back(schema[index]);
    part.columns.push_back(columns[index]);
  }
  return part;
}

Table concatenate(const std::vector<Table>& tables) {
  if (tables.size() == 1) return tables.front();
  uint64_t rows = 0;
  for (const Table& table : tables) rows += table.rows;
  Table whole = Table::allocate(tables.at(0).schema, rows);
  for (size_t c = 0; c < whole.schema.size(); ++c) {
    char* next = whole.columns[c];
    for (const Table& table : tables) next = std::ranges::copy(table.bytes(c), next).out;
  }
  return whole;
}

void pack_values(Type type, const char* from, int64_t stride, uint64_t count, char* into) {
  visit_type(type, [=]<class Value>(Value) {
    constexpr size_t size = sizeof(Value);
    if constexpr (std::is_same_v<Value, Text>) {
      const size_t limit = stride > 0 ? std::min<size_t>(stride, size) : size;
      for (uint64_t i = 0; i < count; ++i) {
        const char* value = from + static_cast<int64_t>(i) * stride;
        std::memset(into + i * size, 0, size);
        std::memcpy(into + i * size, value, strnlen(value, limit));
      }
    } else if (stride == size) {
      std::copy_n(from, count * size, into);
    } else {
      for (uint64_t i = 0; i < count; ++i) {
        std::memcpy(into + i * size, from + static_cast<int64_t>(i) * stride, size);
      }
    }
  });
}

}  // namespace jitstager::wire
