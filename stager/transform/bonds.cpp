#include "stager/transform/bonds.hpp"

#include "stager/transform/neighbours.hpp"

namespace jitstager::stager {
namespace {

/// Other stagers' records that ours are paired with.
class Partners {
 public:
  /// Collective. Fetches those records, and changes each pair's second row from a row of the whole
  /// step to a row of records().
  Partners(Communicator& communicator, const wire::Table& table,
           const std::vector<uint64_t>& offsets, const wire::Table& pairs)
      : communicator_(communicator), offsets_(offsets), records_(table), own_(table.rows) {
    if (communicator.size() == 1) return;
    const uint64_t first = offsets[communicator.rank()];
    const std::span seconds(pairs.values<uint64_t>(1), pairs.rows);
    std::ranges::copy_if(seconds, std::back_inserter(rows_),
                         [&](uint64_t row) { return row >= first + own_; });
    std::ranges::sort(rows_);
    rows_.erase(std::unique(rows_.begin(), rows_.end()), rows_.end());
    for (uint64_t& row : seconds)
      row = row < first + own_ ? row - first
                               : own_ + (std::ranges::lower_bound(rows_, row) - rows_.begin());

    std::vector<std::vector<uint64_t>> asked(communicator.size());
    for (const auto [row, stager] :
         send_to_holders([&communicator](size_t) { return communicator.rank(); }))
      asked[stager].push_back(row);
    const wire::Table theirs = communicator.route(table, asked);
    if (theirs.rows > 0) records_ = concatenate(std::vector{table, theirs});
  }

  /// This stager's records, followed by the fetched ones.
  const wire::Table& records() const { return records_; }

  /// Collective. Adds to `counts` the bonds that other stagers have counted for our records.
  void add_remote_counts(int32_t* counts) const {
    for (const auto [row, count] : send_to_holders([&](size_t p) { return counts[own_ + p]; }))
      counts[row] += static_cast<int32_t>(count);
  }

 private:
  using RowAndNumber = std::array<uint64_t, 2>;

  /// Collective. Sends a number for each fetched record to the stager that holds it. Returns the
  /// (row, number) pairs that were sent for our own records.
  std::vector<RowAndNumber> send_to_holders(
      const std::function<uint64_t(size_t)>& number_for) const {
    std::vector<std::vector<RowAndNumber>> outgoing(communicator_.size());
    for (size_t p = 0; p < rows_.size(); ++p) {
      const size_t holder = holder_of(offsets_, rows_[p]);
      outgoing[holder].push_back({rows_[p] - offsets_[holder], number_for(p)});
    }
    return communicator_.route(std::move(outgoing));
  }

  Communicator& communicator_;
  const std::vector<uint64_t>& offsets_;
  wire::Table records_;
  uint64_t own_;
  std::vector<uint64_t> rows_;  ///< The fetched records' rows in the whole step.
};

void keep_accepted(wire::Table& pairs, const std::vector<unsigned char>& accepted) {
  for (size_t c = 0; c < pairs.schema.size(); ++c) {
    char* next = pairs.columns[c];
    for (size_t p = 0; p < accepted.size(); next += accepted[p++] != 0 ? 8 : 0)
      std::memmove(next, pairs.columns[c] + 8 * p, 8);
  }
  pairs.rows -= std::ranges::count(accepted, 0);
}

}  // namespace

Bonds find_bonds(const TransformContext& context, const wire::Table& table, const BondRange& range,
                 const PairJudge& judge) {
  const std::vector<uint64_t> offsets = context.communicator.offsets_of(table.rows);
  wire::Table pairs = find_neighbours(context, table, offsets, range);
  const Partners partners(context.communicator, table, offsets, pairs);
  const wire::Table& records = partners.records();
  if (judge) keep_accepted(pairs, judge(records, pairs));

  Bonds result{{{}, pairs.rows},
               wire::Table::allocate({{coordination_column, wire::Type::i32}}, records.rows)};
  const std::array ends{std::span(pairs.values<uint64_t>(0), pairs.rows),
                        std::span(pairs.values<uint64_t>(1), pairs.rows)};
  auto* counts = result.coordination.values<int32_t>(0);
  for (const std::span<uint64_t> rows : ends) {
    for (const uint64_t row : rows) ++counts[row];
  }
  partners.add_remote_counts(counts);
  result.coordination.rows = table.rows;

  for (const std::string name : {"id", "type"}) {
    const std::optional<size_t> column = find_column(records.schema, name);
    for (size_t end = 0; column && end < 2; ++end) {
      wire::Table values = records.select({*column}).take(ends[end]);
      values.schema = {{name + std::to_string(end + 1), values.schema[0].type}};
      result.bonds = result.bonds.beside(values);
    }
  }
  result.bonds = result.bonds.beside(pairs.select({2}));
  return result;
}

}  // namespace jitstager::stager
