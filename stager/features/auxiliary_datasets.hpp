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

/// Whether the header has a dataset that is worth a step file even without records. Profiles count
/// only `with_profiles`.
bool needs_step_file(const files::StepHeader& header, bool with_profiles);
/// Takes from the header the datasets that no step file is to hold, and returns those for its side
/// file. A small feature set of a step that is only journalled goes to its summary instead.
std::vector<files::Dataset> take_side_datasets(files::StepHeader& header);

/// What is needed later of a step that is only journalled.
struct JournalledStep {
  int64_t timestep = 0;
  std::string briefing;
  Path side_file;  ///< Empty if it has none.
};
using EarlierSteps = std::map<uint64_t, std::variant<wire::Location, JournalledStep>>;

/// Rebuilds the feature set for `step` from the steps before it. A file that cannot be
/// read gives a warning and counts as a gap. Call it only on the thread that uses HDF5.
features::FeatureSet recall(const EarlierSteps& earlier, const std::string& stream, uint64_t step);

/// Rebuilds the remembered values from the side files of the steps that made them, in order.
features::RememberedUpdate recall_remembered(const std::vector<Path>& side_files);

}  // namespace jitstager::stager
