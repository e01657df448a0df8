#include "formats/files/step_data.hpp"

#include <algorithm>

namespace jitstager::files {

void StepData::append(StepData later) {
  std::ranges::move(later.tables, std::back_inserter(tables));
  if (!later.arrays) return;
  if (!arrays) arrays = std::make_shared<grid::ArrayWrites>();
  arrays->append(std::move(*later.arrays));
}

wire::Table StepData::records(const wire::Schema& schema) const {
  return tables.empty() ? wire::Table::allocate(schema, 0) : concatenate(tables);
}

uint64_t StepData::bytes_of_records() const {
  uint64_t bytes = 0;
  for (const wire::Table& table : tables) bytes += table.size_in_bytes();
  return bytes;
}

}  // namespace jitstager::files
