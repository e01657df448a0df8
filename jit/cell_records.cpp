#include "jit/cell_records.hpp"

#include "formats/wire/data/text.hpp"
#include "jit/default_arithmetic.hpp"

namespace jitstager::jit {
namespace {

/// A kernel takes this many cells of a line at a time, so that their indices stay in the cache.
constexpr int64_t cells_in_tile = 1024;

}  // namespace

CellRecords::CellRecords(const grid::Array& array, const std::vector<grid::Array>& all,
                         std::string_view source)
    : arrays_{array}, schema_{{array.name, array.type, "value"}} {
  wire::Schema places;
  const std::vector<std::string> labels = array.axis_labels();
  for (size_t axis = 0; axis < labels.size(); ++axis) {
    const std::string index(1, static_cast<char>('i' + axis));
    places.push_back({index == array.name ? index + "_" : index, wire::Type::i64});
    places_.push_back({0, axis});
  }
  for (const grid::Array& other : all) {
    if (other.shape != array.shape || other.name == array.name || other.name == "value" ||
        find_column(places, other.name) || !mentions(source, other.name))
      continue;
    arrays_.push_back(other);
    schema_.push_back({other.name, other.type});
  }
  for (size_t axis = 0; axis < labels.size(); ++axis) {
    const std::string& label = labels[axis];
    if (label.empty() || find_column(schema_, label) || find_column(places, label)) continue;
    places.push_back({label, wire::Type::f64});
    places_.push_back({0, axis});
  }
  for (size_t p = 0; p < places.size(); ++p) {
    places_[p].column = schema_.size();
    schema_.push_back(places[p]);
  }
  for (size_t c = 1; c < schema_.size(); ++c) schema_[c].implied = true;
}

bool CellRecords::for_each_tile(const std::vector<grid::Cells>& cells, grid::Order order,
                                const std::vector<std::string>& columns_read,
                                const TileVisitor& visit) const {
  const DefaultArithmetic arithmetic;
  const grid::Slab& slab = cells[0].slab;
  const size_t fastest = order == grid::Order::fortran ? 0 : slab.size() - 1;
  const int64_t line = slab[fastest].count;
  const int64_t most = std::min(line, cells_in_tile);
  std::vector<int64_t> room(schema_.size() * most);
  std::vector<const char*> columns(schema_.size());
  for (size_t c = 0; c < columns.size(); ++c)
    columns[c] = reinterpret_cast<const char*>(&room[c * most]);
  std::vector<Place> read = places_;
  std::erase_if(read, [&](const Place& place) {
    return std::ranges::count(columns_read, schema_[place.column].name) == 0;
  });

  bool goes_on = true;
  for_each_line(slab, order, [&](const grid::Index& place) {
    for (int64_t first = 0; first < line && goes_on; first += cells_in_tile) {
      const int64_t count = std::min(cells_in_tile, line - first);
      for (size_t c = 0; c < cells.size(); ++c) {
        const int64_t step = cells[c].steps[fastest];
        char* values = cells[c].first + distance_to(cells[c], place) + first * step;
        columns[c] = values;
        if (std::cmp_equal(step, cells[c].width)) continue;
        char* gathered = reinterpret_cast<char*>(&room[c * most]);
        const grid::Slab run{{0, count}};
        grid::copy_common({run, values, cells[c].width, {step}},
                          grid::Cells::packed(run, gathered, cells[c].width));
        columns[c] = gathered;
      }
      for (const auto& [column, axis] : read) {
        const int64_t along = axis == fastest ? slab[axis].stride : 0;
        const int64_t start = slab[axis].offset + place[axis] * slab[axis].stride + first * along;
        const std::span into(&room[column * most], count);
        for (int64_t i = 0; i < count; ++i) into[i] = start + i * along;
        if (schema_[column].type != wire::Type::f64) continue;
        for (int64_t& index : into)
          index = std::bit_cast<int64_t>(arrays_[0].coordinate(axis, index));
      }
      goes_on = visit(columns, count);
    }
  });
  return goes_on;
}

std::optional<CellRecords> cells_named_in(std::string_view source,
                                          const std::vector<grid::Array>& all) {
  const auto first = std::ranges::find_if(
      all, [source](const grid::Array& array) { return mentions(source, array.name); });
  if (first == all.end()) return std::nullopt;
  return CellRecords(*first, all, source);
}

}  // namespace jitstager::jit
