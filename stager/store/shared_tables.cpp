#include "stager/store/shared_tables.hpp"

#include <algorithm>

#include "formats/wire/data/table_pool.hpp"

namespace jitstager::stager {

SharedTable SharedTables::copy_of(const wire::Schema& schema,
                                  const std::vector<wire::Table>& tables) {
  const uint64_t rows = total_rows(tables);
  if (rows * record_width(schema) < wire::least_pooled_bytes)
    return {wire::copy_of(schema, tables)};
  const auto memory = take(wire::Table::room_for(schema, rows));
  const wire::Table table = wire::Table::lay_out(schema, rows, memory->mapping.data(), memory);
  copy_rows(tables, table);
  return {table, memory};
}

std::shared_ptr<transport::BufferMemory> SharedTables::take(uint64_t bytes) {
  const auto found = std::ranges::find_if(pool_, [bytes](const Pooled& pooled) {
    const uint64_t size = pooled.memory->mapping.size();
    return bytes <= size && size <= 2 * bytes && pooled.is_idle();
  });
  if (found != pool_.end()) {
    found->idle_steps = 0;
    return found->memory;
  }
  // Idle memory that did not fit is freed, so that the pool holds no more than was once in use.
  uint64_t freed = 0;
  pool_.remove_if([&](const Pooled& pooled) {
    if (freed >= bytes || !pooled.is_idle()) return false;
    freed += pooled.memory->mapping.size();
    return true;
  });
  if (!file_) file_ = transport::MemoryFile::try_to_make();
  auto memory = std::make_shared<transport::BufferMemory>(file_, bytes + bytes / 4);
  // A subscriber maps huge pages ten times as fast as small ones.
  if (file_) posix::ask_for_huge_pages(memory->mapping.data(), bytes);
  pool_.push_back({memory});
  return memory;
}

void SharedTables::age() {
  for (Pooled& pooled : pool_) pooled.idle_steps = pooled.is_idle() ? pooled.idle_steps + 1 : 0;
  pool_.remove_if([](const Pooled& pooled) { return pooled.idle_steps == wire::most_idle_steps; });
}

}  // namespace jitstager::stager
