// A text frame whose rows have all been checked, but whose columns are parsed only when asked for.
#pragma once

#include <set>
#include <string>

#include "formats/wire/data/lazy_columns.hpp"
#include "formats/wire/data/table.hpp"

namespace jitstager::files {

/// It refers to its reader's text, and so is valid only until that is asked for another frame.
/// Slices that do not overlap may be used by different threads.
class LazyRows : public wire::LazyColumns {
 public:
  /// `starts` has where each row's line begins, and then where the text ends.
  LazyRows(wire::Table table, std::vector<bool> is_parsed, const char* const* starts)
      : table_(std::move(table)), is_parsed_(std::move(is_parsed)), starts_(starts) {}

  const wire::Table& table() const { return table_; }
  LazyRows slice(uint64_t first, uint64_t count) const {
    return {table_.slice(first, count), is_parsed_, starts_ + first};
  }

  void load_columns(const std::vector<bool>& wanted) override;
  void load_rows(std::span<const uint64_t> rows, const std::vector<char*>& into) override;
  /// The columns that the last load_columns() did not want.
  const std::set<std::string>& unwanted() const { return unwanted_; }

 private:
  wire::Table table_;
  std::vector<bool> is_parsed_;
  const char* const* starts_;
  std::set<std::string> unwanted_;
};

}  // namespace jitstager::files
