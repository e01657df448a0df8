#include "stager/transform/index.hpp"

#include <set>

#include "formats/files/checksum.hpp"
#include "formats/openpmd/record_names.hpp"

namespace jitstager::stager {
namespace {

using files::Dataset;
using files::index_block_rows;

constexpr const char* checksums_path = "index/checksums";

/// The path of a column's index datasets. Empty if there is no such column.
std::string path_of(const wire::Schema& schema, const std::string& column) {
  const std::optional<size_t> c = find_column(schema, column);
  return c ? "index/columns/" + openpmd::name_records(schema)[*c].path() + "/" : "";
}

uint64_t blocks_in(uint64_t rows) { return (rows + index_block_rows - 1) / index_block_rows; }

/// Collective. Each stager calls `measure(first, count)` for its rows of each index block. Stager 0
/// then calls `join(block, result)` with every result, in row order.
template <class Measure, class Join>
void by_blocks(Communicator& communicator, const std::vector<uint64_t>& offsets,
               const Measure& measure, const Join& join) {
  const uint64_t first = offsets[communicator.rank()];
  const uint64_t end = offsets[communicator.rank() + 1];
  std::vector<std::pair<uint64_t, decltype(measure(0, 0))>> parts;
  for (uint64_t row = first; row < end;) {
    const uint64_t count = std::min(index_block_rows - row % index_block_rows, end - row);
    parts.emplace_back(row / index_block_rows, measure(row - first, count));
    row += count;
  }
  for (const auto& theirs : communicator.gather(std::move(parts))) {
    for (const auto& [block, part] : theirs) join(block, part);
  }
}

void add_checksums(TransformContext& context, const wire::Table& table,
                   const std::vector<uint64_t>& offsets) {
  const size_t columns = table.schema.size();
  std::vector<uint64_t> checksums(blocks_in(offsets.back()) * columns);
  by_blocks(
      context.communicator, offsets,
      [&](uint64_t first, uint64_t count) {
        const wire::Table block = table.slice(first, count);
        std::vector<files::Checksum> sums(columns);
        for (size_t c = 0; c < columns; ++c) sums[c] = files::Checksum::of(block, c);
        return sums;
      },
      [&](uint64_t block, const std::vector<files::Checksum>& sums) {
        for (size_t c = 0; c < columns; ++c) {
          uint64_t& value = checksums[block * columns + c];
          value = files::Checksum{value}.share(sums[c].words) + sums[c].value;
        }
      });
  context.auxiliary.emplace_back(Dataset::of<uint64_t>(checksums_path, checksums)).shape = {
      blocks_in(offsets.back()), columns};
}

void add_ranges(TransformContext& context, const std::string& path,
                const std::vector<double>& values, const std::vector<uint64_t>& offsets) {
  std::vector<double> least(blocks_in(offsets.back()), HUGE_VAL);
  std::vector<double> most(least.size(), -HUGE_VAL);
  by_blocks(
      context.communicator, offsets,
      [&](uint64_t first, uint64_t count) {
        std::pair range(HUGE_VAL, -HUGE_VAL);
        for (const double value : std::span(values).subspan(first, count))
          range = {std::min(range.first, value), std::max(range.second, value)};
        return range;
      },
      [&](uint64_t block, const std::pair<double, double>& range) {
        least[block] = std::min(least[block], range.first) + 0.0;
        most[block] = std::max(most[block], range.second) + 0.0;
      });
  context.auxiliary.push_back(Dataset::of<double>(path + "min", least));
  context.auxiliary.push_back(Dataset::of<double>(path + "max", most));
}

/// Returns, for each index block, whether any of its rows may meet the condition.
std::vector<bool> may_meet(const files::StepHeader& header, const jit::Condition& condition) {
  const uint64_t blocks = blocks_in(header.summary.records_out);
  std::vector<bool> may(blocks, condition.needs_all);
  for (const jit::Condition& term : condition.terms) {
    const std::vector<bool> own = may_meet(header, term);
    for (uint64_t b = 0; b < blocks; ++b)
      may[b] = condition.needs_all ? may[b] && own[b] : may[b] || own[b];
  }
  const std::string path = path_of(header.schema, condition.column);
  if (path.empty() || header.find(path + "min") == nullptr) return may;

  const auto edges = header.find(path + "edges")->values<double>();
  const auto offsets = header.find(path + "bitmap_offsets")->values<uint64_t>();
  const std::string_view bitmaps = header.find(path + "bitmaps")->bytes;
  std::vector<bool> in_a_bin(blocks);
  for (size_t bin = 0; bin + 1 < edges.size(); ++bin) {
    if (edges[bin] > condition.hi || edges[bin + 1] < condition.lo) continue;
    const auto rows =
        features::IdSet::decode(bitmaps.substr(offsets[bin], offsets[bin + 1] - offsets[bin]));
    for (const uint64_t row : rows.members()) in_a_bin.at(row / index_block_rows) = true;
  }
  const auto least = header.find(path + "min")->values<double>();
  const auto most = header.find(path + "max")->values<double>();
  for (uint64_t b = 0; b < blocks; ++b) {
    // Infinities are in no bin.
    may[b] = least.at(b) <= condition.hi && most.at(b) >= condition.lo &&
             (in_a_bin[b] || least[b] == -HUGE_VAL || most[b] == HUGE_VAL);
  }
  return may;
}

void collect_paths(const wire::Schema& schema, const jit::Condition& condition,
                   std::set<std::string>& paths) {
  paths.insert(path_of(schema, condition.column));
  for (const jit::Condition& term : condition.terms) collect_paths(schema, term, paths);
}

/// The rows of all the runs that are in each of `bins`. `counts` says how many those are.
template <class Row>
std::vector<features::IdSet> rows_by_bin(std::span<const features::Tag> runs,
                                         const features::Bins& bins,
                                         const std::vector<uint64_t>& counts) {
  std::vector<std::vector<Row>> rows(bins.size());
  for (size_t bin = 0; bin < rows.size(); ++bin) rows[bin].reserve(counts[bin]);
  uint64_t first_row = 0;
  for (const features::Tag& run : runs) {
    std::array<std::vector<Row>*, 256> lists{};
    for (size_t own = 0; own < run.bins.size(); ++own)
      lists.at(own) = &rows[bins.holding(run.bins, own)];
    for (uint64_t row = first_row; const uint8_t own : run.bin_of_row) {
      if (lists[own] != nullptr) lists[own]->push_back(static_cast<Row>(row));
      ++row;
    }
    first_row += run.rows;
  }
  std::vector<features::IdSet> members;
  members.reserve(rows.size());
  for (std::vector<Row>& listed : rows)
    members.emplace_back(std::span<const Row>(std::exchange(listed, {})));
  return members;
}

}  // namespace

std::vector<uint64_t> add_bitmaps(const std::string& path, std::span<const features::Tag> runs,
                                  std::vector<Dataset>& auxiliary) {
  features::Bins bins;
  for (const features::Tag& run : runs) bins = bins.with(run.bins);
  std::vector<uint64_t> run_counts(runs.size() * bins.size());
  std::vector<uint64_t> counts(bins.size());
  uint64_t rows = 0;
  for (size_t r = 0; r < runs.size(); rows += runs[r++].rows) {
    std::array<uint64_t, 256> own_counts{};
    for (const uint8_t own : runs[r].bin_of_row) ++own_counts[own];
    for (size_t own = 0; own < runs[r].bins.size(); ++own) {
      run_counts[r * bins.size() + bins.holding(runs[r].bins, own)] += own_counts.at(own);
      counts[bins.holding(runs[r].bins, own)] += own_counts[own];
    }
  }
  std::vector<double> edges;
  std::vector<uint64_t> offsets{0};
  std::string bitmaps;
  for (const features::IdSet& members : rows <= UINT32_MAX
                                            ? rows_by_bin<uint32_t>(runs, bins, counts)
                                            : rows_by_bin<uint64_t>(runs, bins, counts)) {
    edges.push_back(bins.edge(edges.size()));
    bitmaps += members.encode();
    offsets.push_back(bitmaps.size());
  }
  edges.push_back(bins.edge(bins.size()));
  auxiliary.insert(auxiliary.end(), {Dataset::of<double>(path + "edges", edges),
                                     Dataset::of<uint64_t>(path + "counts", counts),
                                     Dataset::of_bytes(path + "bitmaps", bitmaps),
                                     Dataset::of<uint64_t>(path + "bitmap_offsets", offsets)});
  return run_counts;
}

void add_index(TransformContext& context, const wire::Table& table,
               const std::vector<std::string>& columns) {
  Communicator& communicator = context.communicator;
  const std::vector<uint64_t> offsets = communicator.offsets_of(table.rows);
  // Stager 0 holds a list of every row of the step while it merges the bitmaps.
  context.require_memory("--index",
                         static_cast<double>(2 * table.size_in_bytes() + 24 * table.rows +
                                             (communicator.leads() ? 12 * offsets.back() : 0)));
  add_checksums(context, table, offsets);
  for (const std::string& column : columns) {
    const std::string path = path_of(table.schema, column);
    add_ranges(context, path, numbers_of(table, column), offsets);
    add_bitmaps(path, communicator.gather(features::Tag::of(table, column, communicator.rank())),
                context.auxiliary);
  }
}

files::DatasetChoice index_for(const wire::Schema& schema, const jit::Condition& condition) {
  std::set<std::string> paths;
  collect_paths(schema, condition, paths);
  paths.erase("");
  return [paths](const std::string& path) {
    return path == checksums_path || paths.contains(path.substr(0, path.rfind('/') + 1));
  };
}

std::vector<files::Rows> blocks_for(const files::StepHeader& header,
                                    const jit::Condition& condition) {
  std::vector<files::Rows> ranges;
  const std::vector<bool> may = may_meet(header, condition);
  for (uint64_t b = 0; b < may.size(); ++b) {
    if (!may[b]) continue;
    if (b == 0 || !may[b - 1]) ranges.push_back({b * index_block_rows});
    ranges.back().end = std::min((b + 1) * index_block_rows, header.summary.records_out);
  }
  return ranges;
}

}  // namespace jitstager::stager
