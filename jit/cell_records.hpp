// Presents an array's cells to a kernel as records.
//
// A cell has its value under the array's name and as `value`, its indices as i, j, k and on, and
// its coordinates under the axes' labels. It also has the values of those other arrays of its shape
// that the snippet names, such as the other components of a field.
#pragma once

#include "formats/grid/cells.hpp"

namespace jitstager::jit {

class CellRecords {
 public:
  /// Takes each column's packed values, and the number of cells. Returns whether to go on.
  using TileVisitor = std::function<bool(const std::vector<const char*>& columns, uint64_t count)>;

  /// `all` has the step's arrays, and `source` is the snippet.
  CellRecords(const grid::Array& array, const std::vector<grid::Array>& all,
              std::string_view source);

  /// The array, and then the others that the snippet names.
  const std::vector<grid::Array>& arrays() const { return arrays_; }
  /// All but the first column are marked as implied.
  const wire::Schema& schema() const { return schema_; }

  /// Visits the cells in `order`, a few at a time. `cells` has a view of one slab for each of
  /// arrays(). Of the indices and coordinates, only those in `columns_read` are worked out. Returns
  /// false if the visitor has.
  bool for_each_tile(const std::vector<grid::Cells>& cells, grid::Order order,
                     const std::vector<std::string>& columns_read, const TileVisitor& visit) const;

 private:
  /// A column that is an index or a coordinate.
  struct Place {
    size_t column = 0;
    size_t axis = 0;
  };

  std::vector<grid::Array> arrays_;
  wire::Schema schema_;
  std::vector<Place> places_;
};

/// The records of a stream's own snippet in a step that has arrays but no columns: the cells of the
/// arrays that it names. Returns nothing if it names none.
std::optional<CellRecords> cells_named_in(std::string_view source,
                                          const std::vector<grid::Array>& all);

}  // namespace jitstager::jit
