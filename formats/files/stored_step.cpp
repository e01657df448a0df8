#include "formats/files/stored_step.hpp"

#include <fmt/format.h>
#include <unistd.h>

#include "formats/files/checksum.hpp"
#include "formats/files/hdf5/meshes.hpp"
#include "formats/files/hdf5/provenance.hpp"
#include "formats/files/packed_step.hpp"
#include "formats/grid/array_file.hpp"
#include "formats/openpmd/record_names.hpp"
#include "formats/posix/error.hpp"

namespace jitstager::files {
namespace {

/// Values are checked while they are still in the cache.
constexpr uint64_t rows_at_once = 8 * index_block_rows;

/// Fills a table of one column, from a row of the step on.
using ColumnReader = std::function<void(uint64_t first_row, const wire::Table& into)>;

/// Asks the system to map fresh pages in one call, which is cheaper than a fault on each page.
void map_ahead(std::string_view room) {
  static const auto page = static_cast<size_t>(::getpagesize());
  const size_t before = reinterpret_cast<uintptr_t>(room.data()) % page;
  posix::map_for_writing(const_cast<char*>(room.data()) - before, before + room.size());
}

class RowReader {
 public:
  RowReader(const StepHeader& header, const std::vector<Rows>& ranges)
      : header_(header), ranges_(ranges) {
    uint64_t rows = 0;
    for (const Rows& range : ranges) rows += range.end - range.first;
    table_ = wire::Table::allocate(header.schema, rows);
    if (const Dataset* index = header.find("index/checksums"); index != nullptr && !is_whole())
      block_checksums_ = index->values<uint64_t>();
  }

  const wire::Table& table() const { return table_; }

  /// Reads column `c` and verifies its checksums. `name` is used in the error message.
  void read_column(size_t c, const ColumnReader& read, const std::string& name) const {
    const wire::Table column = table_.select({c});
    Checksum whole;
    bool is_intact = true;
    uint64_t done = 0;
    for (auto [first, end] : ranges_) {
      while (first < end) {
        const wire::Table part =
            column.slice(done, std::min(end - first, rows_at_once - first % rows_at_once));
        map_ahead(part.bytes(0));
        read(first, part);
        if (is_whole()) {
          whole.append(Checksum::of(part, 0));
        } else {
          is_intact &= has_intact_blocks(c, first, part);
        }
        first += part.rows;
        done += part.rows;
      }
    }
    if (!is_intact || (is_whole() && whole.value != header_.checksums.at(c)))
      throw Error(name + " is damaged: it does not match its checksum");
  }

 private:
  bool is_whole() const { return table_.rows == header_.summary.records_out; }

  bool has_intact_blocks(size_t c, uint64_t first, const wire::Table& part) const {
    const uint64_t end = block_checksums_.empty() ? 0 : first + part.rows;
    for (uint64_t row = posix::round_up(first, index_block_rows); row < end;
         row += index_block_rows) {
      const uint64_t count = std::min(index_block_rows, header_.summary.records_out - row);
      if (row + count <= end &&
          Checksum::of(part.slice(row - first, count), 0).value !=
              block_checksums_.at(row / index_block_rows * header_.schema.size() + c)) {
        return false;
      }
    }
    return true;
  }

  const StepHeader& header_;
  const std::vector<Rows>& ranges_;
  wire::Table table_;
  std::vector<uint64_t> block_checksums_;
};

/// HDF5 would give zeros for a part that it cannot find.
void require_parts(const Path& path, const StepSummary& summary) {
  for (const Part& part : summary.parts) {
    const Path place = path.parent_path() / part_name(summary, part.stager);
    if (!std::filesystem::exists(place))
      throw Error(fmt::format("{} needs its part {}, which cannot be reached from here",
                              path.string(), place.string()));
  }
}

}  // namespace

StepHeader read_step_header(const wire::Location& location, const std::string& stream,
                            uint64_t step, const DatasetChoice& wanted) {
  if (!location.offset)
    return read_provenance(h5::Node::open_file(location.path), stream, step, wanted);
  StepHeader header = PackedStep(location.path, *location.offset).header();
  if (header.summary.stream != stream || header.summary.step != step)
    throw Error(location.path.string() +
                " does not match its index; remove steps.index, and it is rebuilt");
  std::erase_if(header.auxiliary,
                [&wanted](const Dataset& dataset) { return !wanted(dataset.path); });
  return header;
}

wire::Table read_step_rows(const wire::Location& location, const StepHeader& header,
                           const std::vector<Rows>& ranges) {
  const RowReader rows(header, ranges);
  const StepSummary& summary = header.summary;
  if (location.offset) {
    const PackedStep packed(location.path, *location.offset);
    for (size_t c = 0; c < header.schema.size(); ++c) {
      rows.read_column(c, std::bind_front(&PackedStep::read, &packed, c),
                       fmt::format("{} in step {} of {}", header.schema[c].name, summary.step,
                                   location.path.string()));
    }
    return rows.table();
  }
  require_parts(location.path, summary);
  const h5::Node species =
      h5::Node::open_file(location.path).open(species_path(summary.stream, summary.step));
  const std::vector<openpmd::RecordName> names = openpmd::name_records(header.schema);
  for (size_t c = 0; c < names.size(); ++c) {
    const h5::Node dataset = species.open(names[c].path());
    const h5::Id type = h5::native_type(header.schema[c].type);
    if (dataset.shape() != h5::Shape{summary.records_out})
      throw Error(dataset.path() + " is damaged: it has another length");
    rows.read_column(
        c,
        [&](uint64_t first, const wire::Table& into) {
          dataset.read_slices(type, first, into.rows, into.columns[0]);
        },
        dataset.path());
  }
  return rows.table();
}

void read_step_array(const wire::Location& location, uint64_t step, const grid::Array& array,
                     const CellSink& take) {
  read_mesh(h5::Node::open_file(location.path), step, array, take);
}

void read_array_share(const wire::Location& location, uint64_t step, const grid::Array& array,
                      uint32_t rank, uint32_t ranks, grid::ArrayWrites& into) {
  const grid::Slab share = share_of(array, rank, ranks);
  into.arrays[array.name].array = array;
  if (volume(share) == 0) return;
  const grid::Cells cells = into.add(array, share);
  if (ranks == 1) {
    read_step_array(location, step, array, [&cells](uint64_t first, const wire::Table& part) {
      std::ranges::copy(part.bytes(0), cells.first + first * cells.width);
    });
    return;
  }
  const grid::ArrayFile file(location.path);
  const grid::Array* listed = find_array(file.arrays(), array.name);
  if (listed == nullptr) throw Error(location.path.string() + " has lost its list of arrays");
  file.read(*listed, cells);
}

}  // namespace jitstager::files
