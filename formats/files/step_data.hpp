// The values of a step, or of one process's share of it. Sources load it, cooking and transforms
// make it, sinks store it, and subscribers receive it. A copy shares the values.
#pragma once

#include "formats/grid/array_writes.hpp"
#include "formats/wire/data/table.hpp"

namespace jitstager::files {

struct StepData {
  StepData() = default;
  // NOLINTNEXTLINE(google-explicit-constructor): a table is all the data of a step without arrays.
  StepData(wire::Table records) : tables{std::move(records)} {}

  /// The records, in order. They stay in the pieces in which they came, which saves a copy.
  std::vector<wire::Table> tables;
  std::shared_ptr<grid::ArrayWrites> arrays;  ///< Null if there are none.

  /// Adds the values of later ranks. It moves the array writes out of `later`.
  void append(StepData later);
  /// The records as one table, which is a copy only if they lie in several pieces. Without any
  /// piece, the table is empty and has `schema`.
  wire::Table records(const wire::Schema& schema = {}) const;
  uint64_t bytes_of_records() const;
};

}  // namespace jitstager::files
