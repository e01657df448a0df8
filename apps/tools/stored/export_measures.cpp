// `export --series`, `--profile` and `--alerts`.
#include <fmt/format.h>
#include <fmt/ranges.h>

#include "apps/tools/stored/export.hpp"
#include "apps/tools/stored/stored_run.hpp"
#include "formats/files/export/measures.hpp"
#include "formats/files/side_file.hpp"
#include "formats/files/stored_step.hpp"
#include "formats/posix/console.hpp"
#include "formats/posix/error.hpp"

namespace jitstager::apps {
namespace {

/// Leaves only the steps of the one stream that has what is asked for.
void keep_one_stream(std::vector<files::StepSummary>& steps,
                     const std::function<bool(const files::StepSummary&)>& has_it) {
  std::set<std::string> streams;
  for (const files::StepSummary& step : steps) {
    if (has_it(step)) streams.insert(step.stream);
  }
  if (streams.size() > 1) {
    throw UsageError(fmt::format("there are several streams; choose one with --stream: {}",
                                 fmt::join(streams, ", ")));
  }
  std::erase_if(steps,
                [&](const files::StepSummary& step) { return !streams.contains(step.stream); });
}

void export_series(StoredRun& run, const Options& options) {
  keep_one_stream(run.steps, [](const files::StepSummary& step) { return !step.series.empty(); });
  if (run.steps.empty()) warn("no step has a series; a snippet defines one with SERIES");
  const std::vector<std::string> names = files::series_names(run.steps);
  write_exported_text(options.out, [&](const posix::File& output) {
    files::write_series_heading(names, output);
    files::write_series_rows(names, run.steps, output);
  });
}

void export_profile(StoredRun& run, const Options& options) {
  const std::string& name = options.exporting.profile;
  std::set<std::string> names;
  for (const files::StepSummary& step : run.steps) {
    for (const auto& [known, axes] : step.profiles) names.insert(known);
  }
  if (!names.contains(name)) {
    throw UsageError(fmt::format("no step has a profile '{}'. {}", name,
                                 wire::suggest(name, {names.begin(), names.end()})));
  }
  std::erase_if(run.steps, [&](const files::StepSummary& step) {
    return !step.profiles.contains(name) || step.only_streamed;
  });
  keep_one_stream(run.steps, [](const files::StepSummary&) { return true; });
  uint32_t axes = 1;
  for (const files::StepSummary& step : run.steps) axes = std::max(axes, step.profiles.at(name));
  write_exported_text(options.out, [&](const posix::File& output) {
    files::write_profile_heading(axes, output);
    for (const files::StepSummary& step : run.steps) {
      if (interrupted()) throw Error("interrupted");
      const files::StepHeader header =
          step.only_journalled
              ? files::StepHeader{.summary = step,
                                  .auxiliary = files::read_side_file(
                                      run.directory.side_file(step.stream, step.step))}
              : files::read_step_header(run.location_of(step), step.stream, step.step,
                                        files::datasets_under(files::StoredProfile::path_of(name)));
      files::write_profile_rows(axes, step, files::StoredProfile::read(header, name), output);
    }
  });
}

}  // namespace

void export_measures(const Options& options) {
  const ExportOptions& wanted = options.exporting;
  if (wanted.to != "csv" || !wanted.where.empty() || wanted.piece || !wanted.array.empty() ||
      !options.op.fields.empty()) {
    throw UsageError(
        "--series, --profile and --alerts give CSV, and go with none of --fields, --where, --piece "
        "and --array");
  }
  StoredRun run(
      options.input, options.stream,
      wanted.profile.empty() ? StoredRun::Scope::measured : StoredRun::Scope::also_streamed);
  if (wanted.series) return export_series(run, options);
  if (!wanted.alerts) return export_profile(run, options);
  keep_one_stream(run.steps, [](const files::StepSummary& step) { return !step.alerts.empty(); });
  write_exported_text(options.out,
                      [&](const posix::File& output) { files::export_alerts(run.steps, output); });
}

}  // namespace jitstager::apps
