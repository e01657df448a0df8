#include "formats/files/export/exporters.hpp"
#include "formats/files/export/text_output.hpp"

namespace jitstager::files {

/// A spreadsheet would run a cell that starts like a formula, and turn 007 or 1-2 into a number or
/// a date, even in quotes. The apostrophe is its own mark for "this is text".
std::string to_csv_cell(std::string_view text) {
  const bool needs_mark = text.find_first_of("=+-@\t\r0123456789.") == 0;
  if (!needs_mark && text.find_first_of(",;\"\t\r\n") == std::string_view::npos) {
    return std::string(text);
  }
  std::string cell = needs_mark ? "\"'" : "\"";
  for (const char c : text) cell.append(c == '"' ? 2 : 1, c);
  return cell + '"';
}

void write_csv_heading(const wire::Schema& columns, const posix::File& output) {
  std::string heading = "step,timestep";
  for (const wire::Column& column : columns) {
    const bool is_taken = column.name == "step" || column.name == "timestep";
    heading += "," + to_csv_cell(is_taken ? column.name + "_" : column.name);
  }
  output.write(heading + "\n");
}

void write_csv_rows(const wire::Schema& columns, const StepHeader& header, const wire::Table& table,
                    const posix::File& output) {
  TextOutput text(output, to_csv_cell);
  std::vector<std::optional<size_t>> places;
  for (const wire::Column& column : columns)
    places.push_back(find_column(table.schema, column.name));
  const std::string start = fmt::format("{},{}", header.summary.step, header.info.timestep);
  for (uint64_t row = 0; row < table.rows; ++row) {
    text.put(start);
    for (const std::optional<size_t>& place : places) {
      text.put(",");
      if (place) text.put_value(table, *place, row);
    }
    text.end_line();
  }
  text.flush();
}

wire::Table with_indices(const grid::Array& array, uint64_t first, wire::Table cells) {
  const std::vector<int64_t>& shape = array.shape;
  wire::Schema axes;
  for (size_t d = 0; d < shape.size(); ++d)
    axes.push_back({std::string(1, static_cast<char>('i' + d)), wire::Type::i64});
  const wire::Table indices = wire::Table::allocate(axes, cells.rows);
  for (uint64_t row = 0; row < cells.rows; ++row) {
    auto rest = static_cast<int64_t>(first + row);
    for (size_t d = shape.size(); d-- > 0; rest /= shape[d])
      indices.values<int64_t>(d)[row] = rest % shape[d];
  }
  if (find_column(axes, array.name)) cells.schema[0].name = "value";
  return indices.beside(cells);
}

void export_cells(const ExportSteps& steps, const std::string& array, const posix::File& output) {
  wire::Schema columns;
  for (const ExportStep& step : steps) {
    const grid::Array* found = find_array(step.header.summary.arrays, array);
    for (size_t d = columns.size(); found != nullptr && d < found->shape.size(); ++d)
      columns.push_back({std::string(1, static_cast<char>('i' + d)), wire::Type::i64});
  }
  columns.push_back({find_column(columns, array) ? "value" : array});
  write_csv_heading(columns, output);
  for (const ExportStep& step : steps) {
    const grid::Array* found = find_array(step.header.summary.arrays, array);
    if (found == nullptr) continue;
    step.read_array(*found, [&](uint64_t first, wire::Table cells) {
      cells.schema[0].name = columns.back().name;
      write_csv_rows(columns, step.header, with_indices(*found, first, cells), output);
    });
  }
}

void export_csv(const ExportSteps& steps, const posix::File& output) {
  const wire::Schema columns = all_columns(steps);
  write_csv_heading(columns, output);
  for (const ExportStep& step : steps) write_csv_rows(columns, step.header, step.load(), output);
}

}  // namespace jitstager::files
