// What a step file holds beside its records: features, histograms, tags, and the feature set for
// the next step. docs/formats.md describes the datasets.
#pragma once

#include "formats/wire/run/catalogue.hpp"
#include "stager/features/feature_reduction.hpp"

namespace jitstager::stager {

/// Adds the step's features, histograms and tags, and the next feature set, to its header.
void attach_auxiliary(const StepMetadata& metadata, const StepFeatures& step_features,
                      files::StepHeader& header);

/// Adds the statistics and bitmap index of one tagged column or array under `path`. `blocks` are in
/// row order.
void add_tag(const std::string& path, std::span<const features::Tag> blocks,
             std::vector<files::Dataset>& datasets);

/// If the header's datasets, if any, fit in a line of the journal, moves them to its summary and
/// returns true.
bool move_datasets_to_summary(files::StepHeader& header);

/// What is needed later of a step that is only journalled.
struct JournalledStep {
  int64_t timestep = 0;
  std::string briefing;
};
using EarlierSteps = std::map<uint64_t, std::variant<wire::Location, JournalledStep>>;

/// Rebuilds the feature set for `step` from the steps before it. A file that cannot be
/// read gives a warning and counts as a gap. Call it only on the thread that uses HDF5.
features::FeatureSet recall(const EarlierSteps& earlier, const std::string& stream, uint64_t step);

}  // namespace jitstager::stager
