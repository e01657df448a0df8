#include "formats/wire/data/table_pool.hpp"

#include <algorithm>

#include "formats/posix/parallel.hpp"

namespace jitstager::wire {
namespace {

/// Smaller tables are not pooled, since malloc reuses their memory anyway.
constexpr uint64_t least_pooled_bytes = 256 * 1024;
constexpr int most_idle_steps = 8;

}  // namespace

Table TablePool::reuse_or_allocate(const Schema& schema, uint64_t rows) {
  std::list<PooledTable> evicted;  // Declared first, so they are freed after unlocking.
  const std::scoped_lock lock(idle_->mutex);
  std::list<PooledTable>& idle = idle_->tables;
  const auto found = std::ranges::find_if(idle, [&](const Table& table) {
    return rows <= table.rows && table.rows <= 2 * rows &&
           std::ranges::equal(schema, table.schema, {}, &Column::type, &Column::type);
  });
  if (found != idle.end()) {
    evicted.splice(evicted.end(), idle, found);
    return static_cast<const Table&>(evicted.back());
  }
  // Free idle tables that did not fit, so that the pool holds no more than was once in use.
  for (uint64_t freed = 0; freed < rows * record_width(schema) && !idle.empty();) {
    freed += idle.back().size_in_bytes();
    evicted.splice(evicted.end(), idle, std::prev(idle.end()));
  }
  return Table::allocate(schema, rows + rows / 4);
}

Table TablePool::take(const Schema& schema, uint64_t rows) {
  if (rows * record_width(schema) < least_pooled_bytes) return Table::allocate(schema, rows);
  const Table pooled = reuse_or_allocate(schema, rows);
  const auto give_back = [pooled, pool = std::weak_ptr(idle_)](const void* /*values*/) {
    if (const auto idle = pool.lock()) {
      const std::scoped_lock lock(idle->mutex);
      idle->tables.push_front({pooled});
    }
  };
  return {schema, rows, pooled.columns, {pooled.columns[0], give_back}};
}

void TablePool::age() {
  std::list<PooledTable> evicted;
  const std::scoped_lock lock(idle_->mutex);
  std::list<PooledTable>& idle = idle_->tables;
  for (PooledTable& pooled : idle) ++pooled.idle_steps;
  const auto stale = std::ranges::find(idle, most_idle_steps, &PooledTable::idle_steps);
  evicted.splice(evicted.end(), idle, stale, idle.end());
}

Table TablePool::copy_of(const Schema& schema, const std::vector<Table>& tables) {
  uint64_t rows = 0;
  for (const Table& table : tables) rows += table.rows;
  Table whole = take(schema, rows);
  for (size_t c = 0; c < schema.size(); ++c) {
    char* next = whole.columns[c];
    for (const Table& table : tables) {
      posix::copy_in_shares(table.bytes(c).size(), [&](size_t offset, size_t count) {
        std::copy_n(table.columns[c] + offset, count, next + offset);
      });
      next += table.bytes(c).size();
    }
  }
  return whole;
}

}  // namespace jitstager::wire
