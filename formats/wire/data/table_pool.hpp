// A pool that reuses tables' memory. The first touch of a page costs several times as much as a
// copy into it, and a stream needs tables of about the same size at every step.
#pragma once

#include <list>
#include <mutex>

#include "formats/wire/data/table.hpp"

namespace jitstager::wire {

/// Smaller tables are not pooled, since malloc reuses their memory anyway.
constexpr uint64_t least_pooled_bytes = 256 * 1024;
constexpr int most_idle_steps = 8;

/// Thread-safe, and its tables may outlive it. It keeps no more tables than were once in use at the
/// same time.
class TablePool {
 public:
  /// Unlike those of Table::allocate, the rows are not zeroed.
  Table take(const Schema& schema, uint64_t rows);
  Table copy_of(const Schema& schema, const std::vector<Table>& tables);
  /// Says that a step has passed. Tables that have been idle for several are freed.
  void age();

 private:
  struct PooledTable : Table {
    int idle_steps = 0;
  };
  struct Idle {
    std::mutex mutex;
    std::list<PooledTable> tables;  ///< The last to come back is first.
  };

  Table reuse_or_allocate(const Schema& schema, uint64_t rows);

  std::shared_ptr<Idle> idle_ = std::make_shared<Idle>();
};

}  // namespace jitstager::wire
