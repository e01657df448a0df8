// Writers of the formats that other tools read.
#pragma once

#include <functional>
#include <string>
#include <vector>

#include "formats/files/step_header.hpp"
#include "formats/posix/file.hpp"

namespace jitstager::files {

/// A stored step, narrowed to the columns that are to be exported.
struct ExportStep {
  StepHeader header;
  std::function<wire::Table()> load;
  ArrayReader read_array;
};

using ExportSteps = std::vector<ExportStep>;

/// Each column that any step has, in order of first appearance. An empty step cannot show a
/// column's type, so steps with records overrule it.
inline wire::Schema all_columns(const ExportSteps& steps) {
  wire::Schema columns;
  for (const ExportStep& step : steps) {
    for (const wire::Column& column : step.header.schema) {
      const std::optional<size_t> known = find_column(columns, column.name);
      if (!known) columns.push_back(column);
      if (known && step.header.summary.records_out > 0) columns[*known] = column;
    }
  }
  return columns;
}

/// A text as a cell of CSV that a spreadsheet takes for text.
std::string to_csv_cell(std::string_view text);

/// The columns are those of all steps together; a step leaves the cells of those it lacks empty.
void export_csv(const ExportSteps& steps, const posix::File& output);

/// Writes an array as CSV, with a row for each cell that gives its indices and value.
void export_cells(const ExportSteps& steps, const std::string& array, const posix::File& output);

/// An array's cells from `first` on in C order, after a column of indices for each axis.
wire::Table with_indices(const grid::Array& array, uint64_t first, wire::Table cells);

/// These two write the same CSV as export_csv(), for steps that arrive one by one.
void write_csv_heading(const wire::Schema& columns, const posix::File& output);
void write_csv_rows(const wire::Schema& columns, const StepHeader& header, const wire::Table& table,
                    const posix::File& output);

/// Writes one frame of export_dump()'s output. `units` holds the style that was last written.
void write_dump_frame(const wire::StepInfo& info, const wire::Table& table, std::string& units,
                      const posix::File& output);

/// A text dump from which replay gets the same records, box, units and time.
void export_dump(const ExportSteps& steps, const posix::File& output);

/// H5MD's readers want a fixed number of particles, so each id gets a row, which is NaN (or 0, or
/// empty) in the steps that do not hold it.
void export_h5md(const ExportSteps& steps, const Path& path);

/// An AMBER trajectory, with rows as in export_h5md().
void export_netcdf(const ExportSteps& steps, const Path& path);

/// One group-based file, which may hold several streams.
void export_openpmd(const ExportSteps& steps, const Path& path);

}  // namespace jitstager::files
