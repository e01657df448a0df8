#include "formats/files/export/exporters.hpp"
#include "formats/files/hdf5/step_writer.hpp"

namespace jitstager::files {

void export_openpmd(const ExportSteps& steps, const Path& path) {
  SeriesWriter series(path);
  for (const ExportStep& step : steps) series.add(step.header, step.load());
  series.finish();
}

}  // namespace jitstager::files
