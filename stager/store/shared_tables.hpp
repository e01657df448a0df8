// Copies of steps in memory that subscribers on the same host can map, so that they need no copy of
// their own. Memory is reused from step to step, but never while a subscriber has it mapped.
#pragma once

#include <list>

#include "formats/wire/data/table.hpp"
#include "smarttap/transport/memory_file.hpp"

namespace jitstager::stager {

struct SharedTable {
  wire::Table table;
  /// It is null if the table is too small to be worth mapping.
  std::shared_ptr<const transport::BufferMemory> memory;
};

/// One thread uses it. Its tables may go to others, and may outlive it.
class SharedTables {
 public:
  SharedTable copy_of(const wire::Schema& schema, const std::vector<wire::Table>& tables);
  /// Says that a step has passed. Memory that has been idle for several is freed.
  void age();

 private:
  struct Pooled {
    std::shared_ptr<transport::BufferMemory> memory;
    int idle_steps = 0;

    bool is_idle() const { return memory.use_count() == 1 && !memory->is_mapped_elsewhere(); }
  };

  std::shared_ptr<transport::BufferMemory> take(uint64_t bytes);

  std::shared_ptr<transport::MemoryFile> file_;
  std::list<Pooled> pool_;
};

}  // namespace jitstager::stager
