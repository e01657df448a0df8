// What a step file holds beside its records: features, histograms, tags, and the feature set for
// the next step. docs/formats.md describes the datasets.
#pragma once

#include "formats/wire/run/catalogue.hpp"
#include "stager/features/feature_reduction.hpp"

namespace jitstager::stager {

void attach_auxiliary(const StepMetadata& metadata, const StepFeatures& step_features,
                      files::StepHeader& header);

/// `blocks` are those of one column or array, in order.
void add_tag(const std::string& path, std::span<const features::Tag> blocks,
             std::vector<files::Dataset>& datasets);

/// The feature set for `step`, from the files of the steps before it. A file that cannot be read is
/// warned of and counts as a gap. It uses HDF5.
features::FeatureSet recall(const std::map<uint64_t, wire::Location>& earlier,
                            const std::string& stream, uint64_t step);

}  // namespace jitstager::stager
