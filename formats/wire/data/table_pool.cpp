#include "formats/wire/data/table_pool.hpp"

#include <algorithm>

namespace jitstager::wire {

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
  Table whole = take(schema, total_rows(tables));
  copy_rows(tables, whole);
  return whole;
}

}  // namespace jitstager::wire
