#include "formats/files/checksum.hpp"
#include "formats/files/export/exporters.hpp"
#include "formats/files/hdf5/step_writer.hpp"

namespace jitstager::files {

void export_openpmd(const ExportSteps& steps, const Path& path) {
  SeriesWriter series(path);
  for (const ExportStep& step : steps) {
    // Only some of the records may have been chosen.
    const wire::Table table = step.load();
    StepHeader header = step.header;
    header.summary.records_out = table.rows;
    header.summary.parts.clear();
    header.checksums.resize(table.schema.size());
    for (size_t c = 0; c < table.schema.size(); ++c)
      header.checksums[c] = Checksum::of(table, c).value;
    series.add(header, table, step.read_array);
  }
  series.finish();
}

}  // namespace jitstager::files
