// The least and greatest value of each column, over any number of tables.
#pragma once

#include <string>
#include <vector>

#include "formats/wire/data/json.hpp"
#include "formats/wire/data/table.hpp"

namespace jitstager::apps {

class ColumnRanges {
 public:
  /// Takes in the named columns of a table.
  void add(const wire::Table& table, const std::vector<std::string>& names);

  bool empty() const { return ranges_.empty(); }
  Json as_json() const;
  std::string as_table(const std::string& heading) const;

 private:
  struct Range {
    wire::Column column;
    Json least;  ///< In the column's own type, so that a 64-bit id keeps its digits.
    Json greatest;
    uint64_t nans = 0;
  };

  std::vector<Range> ranges_;
};

}  // namespace jitstager::apps
