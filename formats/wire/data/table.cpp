#include "formats/wire/data/table.hpp"

#include <algorithm>
#include <cmath>

#include "formats/posix/file.hpp"
#include "formats/posix/parallel.hpp"

namespace jitstager::wire {

namespace {

uint64_t room_for_column(const Column& column, uint64_t rows) {
  return posix::round_up(rows * width(column.type), 64) + 64;
}

/// Fills a range of the bytes of `into`, counted as if its columns lay end to end.
void copy_bytes(const std::vector<Table>& tables, const Table& into, size_t offset, size_t count) {
  size_t start = 0;
  for (size_t c = 0; c < into.schema.size(); ++c) {
    char* next = into.columns[c];
    for (const Table& table : tables) {
      const size_t size = table.bytes(c).size();
      const size_t first = std::clamp(offset, start, start + size) - start;
      const size_t end = std::clamp(offset + count, start, start + size) - start;
      std::copy(table.columns[c] + first, table.columns[c] + end, next + first);
      next += size;
      start += size;
    }
  }
}

}  // namespace

uint64_t Table::room_for(const Schema& schema, uint64_t rows) {
  uint64_t size = 0;
  for (const Column& column : schema) size += room_for_column(column, rows);
  return size;
}

Table Table::lay_out(Schema schema, uint64_t rows, char* memory,
                     std::shared_ptr<const void> owner) {
  Table table{std::move(schema), rows, {}, std::move(owner)};
  for (const Column& column : table.schema) {
    table.columns.push_back(memory);
    memory += room_for_column(column, rows);
  }
  return table;
}

Table Table::allocate(Schema schema, uint64_t rows, const Path& scratch) {
  const uint64_t size = room_for(schema, rows);
  if (size < 256 * 1024) {
    const auto memory = std::make_shared<std::vector<char>>(size);
    return lay_out(std::move(schema), rows, memory->data(), memory);
  }
  const auto memory = std::make_shared<posix::Mapping>(
      scratch.empty() ? posix::Mapping(size) : posix::map_scratch(scratch, size));
  return lay_out(std::move(schema), rows, memory->data(), memory);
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
  for (size_t c = 0; c < schema.size(); ++c) {
    if (columns[c] != nullptr) part.columns[c] += first * width(schema[c].type);
  }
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
  Table whole = Table::allocate(schema, total_rows(tables));
  // Taps call this inside the simulation, whose cores are not theirs to start threads on.
  copy_bytes(tables, whole, 0, whole.size_in_bytes());
  return whole;
}

uint64_t total_rows(const std::vector<Table>& tables) {
  uint64_t rows = 0;
  for (const Table& table : tables) rows += table.rows;
  return rows;
}

void copy_rows(const std::vector<Table>& tables, const Table& into) {
  posix::copy_in_shares(into.size_in_bytes(), [&](size_t offset, size_t count) {
    copy_bytes(tables, into, offset, count);
  });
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
