// Columns whose values are costly to work out, such as those still to be parsed from text. Whoever
// uses them asks only for the values that it needs.
#pragma once

#include <cstdint>
#include <span>
#include <vector>

namespace jitstager::wire {

/// It stands for a table of packed columns, in which some values are not valid yet.
class LazyColumns {
 public:
  virtual ~LazyColumns() = default;

  /// Makes all the values of the marked columns valid.
  virtual void load_columns(const std::vector<bool>& wanted) = 0;
  /// Packs the values of the listed rows, which ascend, at `into[column]` unless that is null.
  virtual void load_rows(std::span<const uint64_t> rows, const std::vector<char*>& into) = 0;
};

}  // namespace jitstager::wire
