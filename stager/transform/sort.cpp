// A sample sort. Ties go by the rows' places in the step, so they are spread over stagers too.
#include "stager/transform/sort.hpp"

#include <hwy/contrib/sort/vqsort.h>

#include <bit>
#include <numeric>

#include "formats/features/moments.hpp"
#include "stager/transform/space.hpp"

namespace jitstager::stager {
namespace {

constexpr uint64_t samples_per_stager = 256;
constexpr int curve_bits = 21;

wire::Table allocate_words(uint64_t rows) {
  return wire::Table::allocate({{"key", wire::Type::u64}}, rows);
}

/// Each key's leading bits share a word with its row, so that a plain vectorised sort does nearly
/// all the work. Runs that tie on those bits are then sorted again by the rest.
void order_stably(const uint64_t* keys, std::span<uint64_t> rows, int row_bits,
                  const hwy::Sorter& sorter) {
  if (rows.size() < 16) {
    std::ranges::sort(rows, {}, [keys](uint64_t row) { return std::pair(keys[row], row); });
    return;
  }
  uint64_t least = UINT64_MAX;
  uint64_t most = 0;
  for (const uint64_t row : rows) {
    least = std::min(least, keys[row]);
    most = std::max(most, keys[row]);
  }
  if (least == most) return;
  const int dropped = std::max(0, static_cast<int>(std::bit_width(most - least)) + row_bits - 64);
  for (uint64_t& row : rows) row |= (keys[row] - least) >> dropped << row_bits;
  sorter(rows.data(), rows.size(), hwy::SortAscending());
  for (size_t first = 0, end = 0; first < rows.size(); first = end) {
    const uint64_t leading = rows[first] >> row_bits;
    for (; end < rows.size() && rows[end] >> row_bits == leading; ++end)
      rows[end] ^= leading << row_bits;
    if (dropped > 0 && end - first > 1)
      order_stably(keys, rows.subspan(first, end - first), row_bits, sorter);
  }
}

/// Collective. Chooses splitters from a sample of the keys, and returns the rows to send to each
/// stager.
std::vector<std::vector<uint64_t>> rows_by_destination(Communicator& communicator,
                                                       std::span<const uint64_t> keys,
                                                       const std::vector<uint64_t>& offsets) {
  using Place = std::pair<uint64_t, uint64_t>;
  const uint64_t first = offsets[communicator.rank()];
  const uint64_t period = offsets.back() / (samples_per_stager * communicator.size()) | 1;
  std::vector<Place> samples;
  for (uint64_t row = posix::round_up(first, period) - first; row < keys.size(); row += period)
    samples.emplace_back(keys[row], first + row);
  for (const std::vector<Place>& theirs : communicator.gather(std::exchange(samples, {})))
    samples.insert(samples.end(), theirs.begin(), theirs.end());
  std::ranges::sort(samples);
  std::vector<Place> splitters;
  for (uint32_t stager = 1; stager < communicator.size() && !samples.empty(); ++stager)
    splitters.push_back(samples[samples.size() * stager / communicator.size()]);
  splitters = communicator.broadcast(splitters);

  std::vector<std::vector<uint64_t>> rows(communicator.size());
  for (uint64_t row = 0; row < keys.size(); ++row)
    rows[std::ranges::upper_bound(splitters, Place(keys[row], first + row)) - splitters.begin()]
        .push_back(row);
  return rows;
}

/// Puts two zeros after each bit.
uint64_t spread(uint64_t bits) {
  bits = (bits | bits << 32) & 0x001f00000000ffff;
  bits = (bits | bits << 16) & 0x001f0000ff0000ff;
  bits = (bits | bits << 8) & 0x100f00f00f00f00f;
  bits = (bits | bits << 4) & 0x10c30c30c30c30c3;
  return (bits | bits << 2) & 0x1249249249249249;
}

/// Turns a cell's indices into those whose interleaved bits count along a Hilbert curve, by
/// Skilling's method (AIP Conference Proceedings 707, 2004). In each ever smaller cube it undoes
/// the curve's turn, and at the end it decodes the Gray code.
template <size_t Axes>
void follow_hilbert(std::array<uint64_t, 3>& cell) {
  for (int bit = curve_bits - 1; bit > 0; --bit) {
    const uint64_t lower = (uint64_t{1} << bit) - 1;
    for (size_t axis = 0; axis < Axes; ++axis) {
      const uint64_t mirrors = -(cell[axis] >> bit & 1);
      const uint64_t swapped = (cell[0] ^ cell[axis]) & lower & ~mirrors;
      cell[0] ^= swapped | (lower & mirrors);
      cell[axis] ^= swapped;
    }
  }
  for (size_t axis = 1; axis < Axes; ++axis) cell[axis] ^= cell[axis - 1];
  uint64_t parities = cell[Axes - 1] >> 1;
  for (int shift = 1; shift < curve_bits; shift *= 2) parities ^= parities >> shift;
  for (size_t axis = 0; axis < Axes; ++axis) cell[axis] ^= parities;
}

wire::Table curve_of(const TransformContext& context, const wire::Table& table,
                     const SortKey& key) {
  const Space space(context, table);
  bool is_flat = true;
  if (find_column(table.schema, "z")) {
    const auto [least, most] = global_range(context.communicator, numbers_of(table, "z"));
    is_flat = least >= most;
  }
  const bool is_hilbert = key.name == "hilbert";
  wire::Table words = allocate_words(table.rows);
  for (uint64_t row = 0; row < table.rows; ++row) {
    const wire::Vector3 fractions = space.fractions(row);
    std::array<uint64_t, 3> cell{};
    for (size_t axis = 0; axis < (is_flat ? 2 : 3); ++axis)
      cell[axis] = cell_of(fractions[axis], 1 << curve_bits);
    if (is_hilbert && is_flat) {
      follow_hilbert<2>(cell);
    } else if (is_hilbert) {
      follow_hilbert<3>(cell);
    }
    const uint64_t word = spread(cell[0]) << 2 | spread(cell[1]) << 1 | spread(cell[2]);
    words.values<uint64_t>(0)[row] = key.descends ? ~word : word;
  }
  return words;
}

}  // namespace

wire::Table words_of(const wire::Table& table, size_t column, bool descends, size_t word) {
  wire::Table words = allocate_words(table.rows);
  const uint64_t flip = descends ? UINT64_MAX : 0;
  visit_type(table.schema[column].type, [&]<class Value>(Value) {
    auto* into = words.values<uint64_t>(0);
    for (uint64_t row = 0; row < table.rows; ++row) {
      const auto value = table.at<Value>(column, row);
      if constexpr (std::is_floating_point_v<Value>) {
        into[row] = std::isnan(value) ? UINT64_MAX : features::key_of(value + 0.0) ^ flip;
      } else if constexpr (std::is_integral_v<Value>) {
        into[row] =
            static_cast<uint64_t>(value) ^ uint64_t { std::is_signed_v<Value> } << 63 ^ flip;
      } else {
        into[row] = __builtin_bswap64(std::bit_cast<std::array<uint64_t, 4>>(value)[word]) ^ flip;
      }
    }
  });
  return words;
}

wire::Table sort_by_words(const TransformContext& context, wire::Table table, wire::Table keys,
                          bool keeps_keys, const std::string& what) {
  Communicator& communicator = context.communicator;
  const std::vector<uint64_t> offsets = communicator.offsets_of(table.rows);
  // Memory holds the original rows, the sorted rows and, with several stagers, those in transit.
  const double copies = communicator.size() == 1 ? 3 : 5;
  context.require_memory(
      what,
      copies * static_cast<double>(std::max(table.rows, offsets.back() / communicator.size()) *
                                   (record_width(table.schema) + 8)));
  std::vector<size_t> columns(table.schema.size());
  std::iota(columns.begin(), columns.end(), 0);
  if (communicator.size() > 1) {
    table = communicator.route(
        table.beside(keys),
        rows_by_destination(communicator, {keys.values<uint64_t>(0), keys.rows}, offsets));
    keys = table.select({columns.size()});
    table = table.select(columns);
  }
  const wire::Table order = allocate_words(table.rows);
  const std::span rows(order.values<uint64_t>(0), order.rows);
  std::iota(rows.begin(), rows.end(), 0);
  order_stably(keys.values<uint64_t>(0), rows, static_cast<int>(std::bit_width(table.rows)),
               hwy::Sorter());
  return (keeps_keys ? table.beside(keys) : table).take(rows);
}

wire::Table sort_rows(const TransformContext& context, wire::Table table,
                      const std::vector<SortKey>& keys) {
  // Each sort is stable, so sorting by the last key first makes the first key the most significant.
  for (auto key = keys.rbegin(); key != keys.rend(); ++key) {
    const std::optional<size_t> column = find_column(table.schema, key->name);
    const bool is_text = column && table.schema[*column].type == wire::Type::text;
    for (size_t word = is_text ? sizeof(wire::Text) / 8 : 1; word-- > 0;) {
      wire::Table words =
          column ? words_of(table, *column, key->descends, word) : curve_of(context, table, *key);
      table = sort_by_words(context, std::move(table), std::move(words), false, "--sort-by");
    }
  }
  return table;
}

}  // namespace jitstager::stager
