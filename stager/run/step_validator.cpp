#include "stager/run/step_validator.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include "formats/posix/console.hpp"
#include "jit/source/absent_values.hpp"
#include "stager/features/auxiliary_datasets.hpp"

namespace jitstager::stager {

files::StepHeader header_for(const StepMetadata& metadata, const StepFeatures& step_features,
                             const wire::Version& version, const Launch& launch) {
  const files::StepSummary& summary = metadata.summary;
  files::StepHeader header{summary, metadata.info, version, metadata.schema, {}, launch.storage};
  for (const auto& [name, declared] : metadata.arrays)
    std::ranges::copy(declared.stored, std::back_inserter(header.summary.arrays));
  std::ranges::sort(header.summary.arrays, {}, &grid::Array::name);
  header.summary.is_openpmd =
      std::ranges::any_of(
          metadata.arrays,
          [](const auto& entry) { return !entry.second.array.mesh.axis_labels.empty(); }) ||
      (!metadata.summarises_cells &&
       std::ranges::any_of(metadata.input, [](const wire::Column& column) {
         return !column.openpmd_name.empty();
       }));
  header.summary.faults.append(metadata.cell_faults);
  // The journal has the ids once, and they may be many.
  header.version.op.selection.erase(wire::listed_ids_key);
  header.summary.time = metadata.info.time;
  header.began = metadata.began;
  header.interval_began = metadata.interval_began;
  // No kernel ran on a step without records, and nothing in it is unfiltered.
  if (summary.records_in == 0) header.summary.mismatch.clear();
  if (header.summary.mismatch.empty()) header.summary.mismatch = metadata.array_mismatch;
  if (header.summary.placement.empty())
    header.summary.placement = launch.taps.placement == wire::Placement::stager ? "stager" : "tap";
  for (const auto& [hash, source] : metadata.kernels) header.summary.kernels.push_back(hash);
  attach_auxiliary(metadata, step_features, header);
  for (const files::Checksum& checksum : metadata.checksums)
    header.checksums.push_back(checksum.value);
  return header;
}

void StepValidator::start_over() {
  rounded_.clear();
  saw_step_ = saw_array_ = operator_fitted_ = transformed_ = refused_transforms_ = failed_ = false;
}

void StepValidator::warn_once(const std::string& topic, const std::string& message) {
  if (warned_.insert(topic).second) warn(message);
}

void StepValidator::warn_of_arrays(const StepMetadata& metadata, const wire::Version& version,
                                   const std::string& step) {
  const std::string topic = fmt::format("{} {} arrays ", metadata.summary.stream, version.number);
  if (!metadata.array_mismatch.empty())
    warn_once(topic + "mismatch",
              fmt::format("{} keeps an array as it came: {}", step, metadata.array_mismatch));
  if (const wire::Faults& faults = metadata.cell_faults; faults.count > 0) {
    warn_once(
        topic + "faults",
        fmt::format(
            "{}: a snippet faulted on {} cells, which hold NaN or 0; the first at line {}: {}",
            step, faults.count, faults.line, describe(faults.kind)));
  }
  std::vector<std::string> names;
  for (const auto& [name, declared] : metadata.arrays) {
    names.push_back(name);
    for (const grid::Array& stored : declared.stored) names.push_back(stored.name);
  }
  for (const wire::Operator& op : version.op.arrays) {
    if (names.empty() || op.array == wire::all_arrays || std::ranges::count(names, op.array) > 0)
      continue;
    std::ranges::sort(names);
    names.erase(std::unique(names.begin(), names.end()), names.end());
    warn_once(topic + op.array, fmt::format("{} has no array '{}'. {}", step, op.array,
                                            wire::suggest(op.array, names)));
  }
}

void StepValidator::note_rounded(const StepMetadata& metadata) {
  for (const auto& [name, error] : launch_.storage.precision) {
    const auto column = find_column(metadata.schema, name);
    if (column && is_float(metadata.schema[*column].type)) rounded_.insert(name);
    for (const auto& [array, declared] : metadata.arrays) {
      for (const grid::Array& stored : declared.stored) {
        if (files::precision_of(stored, {{name, error}})) rounded_.insert(name);
      }
    }
  }
}

void StepValidator::warn_if_unfiltered(const StepMetadata& metadata, const wire::Version& version) {
  const std::string& stream = metadata.summary.stream;
  const bool has_records = !metadata.input.empty() && !metadata.summarises_cells;
  if (has_records ? !version.op.source.empty()
                  : metadata.arrays.empty() || !version.op.arrays.empty())
    return;
  if (std::ranges::none_of(launch_.operators, [&](const auto& entry) {
        return !entry.second.source.empty() && entry.first != stream;
      }))
    return;
  warn_once(
      stream + " unfiltered",
      fmt::format("the stream '{}' is left unfiltered, as {}", stream,
                  has_records ? "the operator is for another"
                              : "it has only arrays, which --region and --coarsen make smaller"));
}

void StepValidator::warn_of_features(const StepFeatures& step_features, const std::string& topic,
                                     const std::string& step) {
  if (!step_features.stale_quantile.empty()) {
    warn_once(topic + "quantile",
              fmt::format("{} keeps far more or fewer records than its quantile implies: {}. "
                          "`--features same-step` gives each step its own quantiles",
                          step, step_features.stale_quantile));
  }
  if (!step_features.feature_set.sites.empty() && !launch_.features_were_chosen &&
      !launch_.taps.same_step) {
    warn_once("near",
              "near() looks for the sites of the step before, so it misses those that are new or "
              "have moved. Give `--features same-step`, or `--features previous` if that is meant");
  }
}

void StepValidator::note_restart(const files::StepSummary& summary, int64_t last_timestep) {
  if (summary.timestep > last_timestep) return;
  warn(
      fmt::format("'{}' begins again at timestep {}, but is already stored up to timestep {}, so "
                  "timesteps may be there twice. After a restart from a checkpoint, --rewind "
                  "supersedes the earlier steps",
                  summary.stream, summary.timestep, last_timestep));
}

std::string StepValidator::judge(const StepMetadata& metadata, const StepFeatures& step_features,
                                 const wire::Version& version) {
  const files::StepSummary& summary = metadata.summary;
  const std::string step =
      fmt::format("step {} of '{}' (timestep {})", summary.step, summary.stream, summary.timestep);
  const std::string topic = fmt::format("{} {} ", summary.stream, summary.version);
  saw_step_ = true;
  operator_fitted_ |= summary.mismatch.empty() && !version.op.is_empty() && !metadata.input.empty();
  saw_array_ |= !metadata.arrays.empty();
  std::set<std::string> arrays;
  std::string gap = metadata.problem;
  for (const auto& [name, declared] : metadata.arrays) {
    for (const grid::Array& stored : declared.stored) {
      if (!arrays.insert(stored.name).second && gap.empty())
        gap = fmt::format("a FIELD makes '{}', which is the name of another array", stored.name);
    }
  }
  warn_of_arrays(metadata, version, step);
  if (!gap.empty()) {
    if (!metadata.was_dropped_when_full) failed_ = true;
    warn_once(
        topic + "problem",
        fmt::format("{} cannot be stored: {}. `jitstager ls` lists all such gaps", step, gap));
  } else if (!summary.mismatch.empty() && summary.records_in > 0) {
    warn_once(topic + summary.mismatch,
              fmt::format("{} is {}, as is any other that operator {} does not fit:\n{}", step,
                          launch_.skip_on_mismatch ? "skipped" : "stored unfiltered",
                          summary.version, summary.mismatch));
    if (launch_.skip_on_mismatch) gap = "skipped for a mismatch: " + summary.mismatch;
  }
  if (summary.faults.count > 0) {
    warn_once(
        topic + "faults",
        fmt::format(
            "{}: the snippet faulted on {} records, which are kept; the first at {} line {}: {}",
            step, summary.faults.count, version.op.file, summary.faults.line,
            describe(summary.faults.kind)));
  }
  if (step_features.steer_faults.count > 0) {
    warn_once(topic + "steer",
              fmt::format("after {}: STEER faulted, and changed nothing; {} line {}: {}", step,
                          version.op.file, step_features.steer_faults.line,
                          describe(step_features.steer_faults.kind)));
  }
  if (const wire::Faults& faults = step_features.series_faults; faults.count > 0) {
    warn_once(
        topic + "series",
        fmt::format(
            "{}: a SERIES faulted and is NaN, or the TRIGGER faulted and fires; {} line {}: {}",
            step, version.op.file, faults.line, describe(faults.kind)));
  }
  for (const std::string& absent : jit::absent_values(version.op, metadata.info, metadata.input)) {
    if (summary.records_in > 0) warn_once(topic + absent, fmt::format("{} {}", step, absent));
  }
  warn_of_features(step_features, topic, step);
  if (!metadata.remark.empty()) warn_once(topic + "remark", step + ": " + metadata.remark);
  warn_if_unfiltered(metadata, version);
  note_rounded(metadata);
  // Any stream may have the name, so the others get two steps' time to show it.
  if (summary.local_step > 2) {
    for (const std::string& warning : unused_options()) warn_once(warning, warning);
  }
  return gap;
}

void StepValidator::note_bonds(const files::StepSummary& summary) {
  if (summary.faults.count > 0) {
    warn_once(
        fmt::format("{} {} faults", summary.stream, summary.version),
        fmt::format(
            "step {} of '{}': PAIR faulted on {} pairs, which are kept; the first at line {}: {}",
            summary.step, summary.stream, summary.faults.count, summary.faults.line,
            describe(summary.faults.kind)));
  }
}

void StepValidator::note_transforms(const files::StepSummary& summary,
                                    const wire::Version& version) {
  if (!version.op.transforms.empty() &&
      (summary.records_out > 0 ||
       (version.op.has_no_fields() && summary.records_in > 0 && !summary.is_quiet)))
    (summary.untransformed.empty() ? transformed_ : refused_transforms_) = true;
  if (summary.untransformed.empty()) return;
  warn_once(
      fmt::format("{} {} transforms", summary.stream, summary.version),
      fmt::format(
          "step {} of '{}' is left as it came, as is any other that the transforms refuse: {}",
          summary.step, summary.stream, summary.untransformed));
}

std::vector<std::string> StepValidator::unused_options() const {
  std::vector<std::string> warnings;
  for (const auto& [name, error] : launch_.storage.precision) {
    if (!rounded_.contains(name))
      warnings.push_back(fmt::format(
          "the run has no floating-point column '{}' for --precision to round, and no such array",
          name));
  }
  return warnings;
}

int StepValidator::exit_status(const std::vector<std::string>& streams) const {
  for (const std::string& warning : saw_step_ ? unused_options() : std::vector<std::string>()) {
    if (!warned_.contains(warning)) warn(warning);
  }
  if (saw_step_ && !saw_array_ && std::ranges::any_of(launch_.operators, [](const auto& entry) {
        return !entry.second.arrays.empty();
      }))
    warn(
        "no step had an array, so --cells, --region, --coarsen and --tag-cells have had no effect");
  if (failed_) return 1;
  if (refused_transforms_ && !transformed_) {
    print_error("the transforms refused every step");
    return 2;
  }
  const bool has_snippet = std::ranges::any_of(
      launch_.operators, [](const auto& entry) { return !entry.second.is_empty(); });
  if (saw_step_ && has_snippet && !operator_fitted_) {
    print_error(fmt::format("the operator never fitted any stream; the streams were: {}",
                            fmt::join(streams, ", ")));
    return 2;
  }
  return 0;
}

}  // namespace jitstager::stager
