#include "stager/transform/partition.hpp"

#include <numeric>

#include "stager/transform/sort.hpp"
#include "stager/transform/space.hpp"

namespace jitstager::stager {
namespace {

using files::Dataset;

class Grid {
 public:
  Grid(const TransformContext& context, const wire::Table& table, const Partition& partition)
      : space_(context, table), cells_(partition.cells) {
    for (size_t axis = 0; axis < 3; ++axis) margins_[axis] = partition.overlap / space_.width(axis);
  }

  int64_t size() const { return cells_[0] * cells_[1] * cells_[2]; }

  /// The cells that a record lies in or near. On a periodic axis they may run past either end.
  struct Reach {
    std::array<int64_t, 3> own, first, count;
  };

  Reach reach_of(uint64_t row) const {
    const wire::Vector3 fractions = space_.fractions(row);
    Reach reach{};
    for (size_t axis = 0; axis < 3; ++axis) {
      const int64_t cells = cells_[axis];
      const double margin = std::min(margins_[axis], 1.0);
      reach.own[axis] = cell_of(fractions[axis], cells);
      const auto cell_at = [&](double fraction) {
        return space_.box().periodic(axis) && margin > 0 && std::isfinite(fraction)
                   ? static_cast<int64_t>(std::floor(fraction * static_cast<double>(cells)))
                   : cell_of(fraction, cells);
      };
      reach.first[axis] = std::min(cell_at(fractions[axis] - margin), reach.own[axis]);
      reach.count[axis] =
          std::min(cell_at(fractions[axis] + margin) + 1 - reach.first[axis], cells);
    }
    return reach;
  }

  /// The key of the reach's nth cell.
  int64_t key_of(const Reach& reach, int64_t nth) const {
    std::array<int64_t, 3> cell{};
    for (size_t axis = 0; axis < 3; nth /= reach.count[axis++])
      cell[axis] = (reach.first[axis] + nth % reach.count[axis] + cells_[axis]) % cells_[axis];
    return key_of(cell);
  }
  int64_t key_of(const std::array<int64_t, 3>& cell) const {
    return (cell[0] * cells_[1] + cell[1]) * cells_[2] + cell[2];
  }

  /// Collective. Stores each piece's bounding box, widened by the overlap and to hold any of its
  /// records that lie outside it.
  void describe(TransformContext& context, const wire::Table& table,
                const wire::Table& keys) const {
    std::vector<double> lo(3 * size());
    std::vector<double> hi(3 * size());
    for (int64_t key = 0; key < size(); ++key) {
      const std::array cell{key / cells_[2] / cells_[1], key / cells_[2] % cells_[1],
                            key % cells_[2]};
      for (size_t i = 0; i < 3; ++i) {
        lo[3 * key + i] = hi[3 * key + i] = space_.box().lo[i];
        for (size_t axis = 0; axis < 3; ++axis) {
          const auto cells = static_cast<double>(cells_[axis]);
          const double margin = cells > 1 ? margins_[axis] : 0;
          const double edge = space_.box().cell[axis][i];
          const double from = (static_cast<double>(cell[axis]) / cells - margin) * edge;
          const double to = (static_cast<double>(cell[axis] + 1) / cells + margin) * edge;
          lo[3 * key + i] += std::min(from, to);
          hi[3 * key + i] += std::max(from, to);
        }
      }
    }
    for (size_t i = 0; i < 3; ++i) {
      const std::string name(1, "xyz"[i]);
      if (!find_column(table.schema, name)) continue;
      const int64_t* key = keys.values<int64_t>(0);
      for (const double place : numbers_of(table, name)) {
        const size_t at = 3 * *key++ + i;
        if (!std::isfinite(place)) continue;
        lo[at] = std::min(lo[at], place);
        if (place >= hi[at]) hi[at] = std::nextafter(place, HUGE_VAL);
      }
    }
    lo = context.communicator.reduce(std::move(lo), [](auto& ours, const auto& theirs) {
      std::ranges::transform(ours, theirs, ours.begin(), std::ranges::min);
    });
    hi = context.communicator.reduce(std::move(hi), [](auto& ours, const auto& theirs) {
      std::ranges::transform(ours, theirs, ours.begin(), std::ranges::max);
    });
    for (const auto& [path, corners] : {std::pair("pieces/lo", &lo), std::pair("pieces/hi", &hi)})
      context.auxiliary.emplace_back(Dataset::of<double>(path, *corners)).shape = {
          corners->size() / 3, 3};
  }

 private:
  Space space_;
  std::array<int64_t, 3> cells_;
  wire::Vector3 margins_{};
};

/// Returns the rows, each repeated for every piece that it belongs to, and each one's piece key.
std::pair<wire::Table, wire::Table> assign(const TransformContext& context,
                                           const wire::Table& table, const Grid& grid,
                                           bool overlaps) {
  const auto size_of = [](const Grid::Reach& reach) {
    return reach.count[0] * reach.count[1] * reach.count[2];
  };
  uint64_t rows = overlaps ? 0 : table.rows;
  for (uint64_t row = 0; overlaps && row < table.rows; ++row) rows += size_of(grid.reach_of(row));
  context.require_memory("--partition",
                         (context.communicator.size() == 1 ? 3 : 5) *
                             static_cast<double>(rows * (record_width(table.schema) + 9)));

  const wire::Table keys = wire::Table::allocate({{"key", wire::Type::u64}}, rows);
  const wire::Table ghosts = wire::Table::allocate({{ghost_column, wire::Type::u8}}, rows);
  std::vector<uint64_t> picks;
  picks.reserve(rows);
  for (uint64_t row = 0; row < table.rows; ++row) {
    const Grid::Reach reach = grid.reach_of(row);
    for (int64_t nth = 0; nth < size_of(reach); ++nth) {
      const int64_t key = grid.key_of(reach, nth);
      keys.values<int64_t>(0)[picks.size()] = key;
      ghosts.values<uint8_t>(0)[picks.size()] = key != grid.key_of(reach.own) ? 1 : 0;
      picks.push_back(row);
    }
  }
  return {overlaps ? table.take(picks).beside(ghosts) : table, keys};
}

/// Collective. A column as integers. LAMMPS keeps the ids of clusters and chunks as doubles.
wire::Table as_integers(const TransformContext& context, const wire::Table& column) {
  if (!is_float(column.schema[0].type)) return column;
  wire::Table integers =
      wire::Table::allocate({{column.schema[0].name, wire::Type::i64}}, column.rows);
  bool are_whole = true;
  for (uint64_t row = 0; row < column.rows && are_whole; ++row) {
    const double value = column.number(0, row);
    are_whole = value == std::floor(value) && std::abs(value) < 0x1p63;
    if (are_whole) integers.values<int64_t>(0)[row] = static_cast<int64_t>(value);
  }
  if (std::ranges::count(context.communicator.all_gather(are_whole), false) > 0)
    throw TransformFailure(not_whole_numbers(column.schema[0].name));
  return integers;
}

}  // namespace

wire::Table partition_rows(TransformContext& context, wire::Table table,
                           const Partition& partition) {
  wire::Table keys;
  uint64_t sign = 0;  // XOR with this turns a sort word back into the key's value.
  std::map<uint64_t, uint64_t> sizes;
  if (partition.key.empty()) {
    const Grid grid(context, table, partition);
    for (int64_t key = 0; context.communicator.leads() && key < grid.size(); ++key) sizes[key] = 0;
    std::tie(table, keys) = assign(context, table, grid, partition.overlap > 0);
    grid.describe(context, table, keys);
  } else {
    const wire::Table column =
        as_integers(context, table.select({find_column(table.schema, partition.key).value()}));
    keys = words_of(column, 0, false);
    sign = visit_type(column.schema[0].type,
                      []<class Value>(Value) { return uint64_t{std::is_signed_v<Value>} << 63; });
  }
  std::vector<size_t> columns(table.schema.size());
  std::iota(columns.begin(), columns.end(), 0);
  table = sort_by_words(context, std::move(table), std::move(keys), true, "--partition");

  std::vector<std::pair<uint64_t, uint64_t>> runs;
  for (const uint64_t key : std::span(table.values<uint64_t>(columns.size()), table.rows)) {
    if (runs.empty() || runs.back().first != key) runs.emplace_back(key, 0);
    ++runs.back().second;
  }
  for (const auto& theirs : context.communicator.gather(std::move(runs))) {
    for (const auto& [key, rows] : theirs) sizes[key] += rows;
  }
  std::vector<uint64_t> names;
  std::vector<uint64_t> offsets{0};
  for (const auto& [key, rows] : sizes) {
    names.push_back(key ^ sign);
    offsets.push_back(offsets.back() + rows);
  }
  context.auxiliary.emplace_back(Dataset::of<uint64_t>("pieces/keys", names)).type =
      sign != 0 ? wire::Type::i64 : wire::Type::u64;
  context.auxiliary.push_back(Dataset::of<uint64_t>("pieces/row_offsets", offsets));
  return table.select(columns);
}

}  // namespace jitstager::stager
