#include "formats/wire/data/table.hpp"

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

Table Table::beside(const Table& more) const {
  Table both = *this;
  both.schema.insert(both.schema.end(), more.schema.begin(), more.schema.end());
  both.columns.insert(both.columns.end(), more.columns.begin(), more.columns.end());
  both.owner = std::make_shared<std::pair<decltype(owner), decltype(owner)>>(owner, more.owner);
  return both;
}

void Table::take(std::span<const uint64_t> picks, const Table& into, uint64_t first) const {
  for (size_t c = 0; c < schema.size(); ++c) {
    visit_type(schema[c].type, [&]<class Value>(Value) {
      constexpr size_t size = sizeof(Value);
      const char* from = columns[c];
      char* to = into.columns[c] + first * size;
      for (size_t i = 0; i < picks.size(); ++i)
        std::memcpy(to + i * size, from + picks[i] * size, size);
    });
  }
}

Table Table::take(std::span<const uint64_t> picks) const {
  Table taken = allocate(schema, picks.size());
  take(picks, taken);
  return taken;
}

Table concatenate(const std::vector<Table>& tables) {
  return tables.size() == 1 ? tables.front() : copy_of(tables.at(0).schema, tables);
}

Table copy_of(const Schema& schema, const std::vector<Table>& tables) {
  uint64_t rows = 0;
  for (const Table& table : tables) rows += table.rows;
  Table whole = Table::allocate(schema, rows);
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
