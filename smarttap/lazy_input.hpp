// Runs a kernel on columns that are loaded on demand, as those that `replay` parses from text are.
// Only the columns that the kernel looks at are loaded whole. Of those that it merely copies, only
// the kept rows are.
#pragma once

#include "formats/wire/data/lazy_columns.hpp"
#include "formats/wire/data/schema.hpp"
#include "jit/plan.hpp"

namespace jitstager::tap {

class LazyInput {
 public:
  /// Loads what the kernel needs, and returns the arrays to run it on. In those, the columns that
  /// are left for later hold the rows' numbers, so that the kernel's output lists the kept rows.
  const std::vector<const char*>& prepare(wire::LazyColumns& input, const wire::Layout& layout,
                                          const std::vector<const char*>& arrays, uint64_t count,
                                          const jit::Compilation& compilation);
  /// Puts the values of the kept rows in place of their numbers.
  void finish(wire::LazyColumns& input, std::span<char* const> outputs, uint64_t count,
              uint64_t kept);

 private:
  /// A column that is left for later.
  struct Deferred {
    size_t input;
    size_t output;
  };

  std::vector<Deferred> deferred_;  ///< The first is eight bytes wide.
  size_t columns_ = 0;
  std::vector<const char*> arrays_;
  std::vector<uint64_t> row_numbers_;
  std::vector<uint64_t> kept_rows_;
  /// Loading rows one by one costs more than loading them all if the last step kept most of them.
  bool keeps_most_ = false;
};

}  // namespace jitstager::tap
