// What a step file holds beside its records: features, histograms, tags, and the briefing for the
// next step. docs/formats.md describes the datasets.
#pragma once

#include "formats/wire/catalogue.hpp"
#include "stager/pipeline/deliberation.hpp"

namespace jitstager::stager {

void attach_annex(const Tally& tally, const Findings& findings, files::StepHeader& header);

/// `blocks` are those of one column or array, in order.
void add_tag(const std::string& path, std::span<const features::Tag> blocks,
             std::vector<files::Dataset>& datasets);

/// The briefing for `step`, from the files of the steps before it. A file that cannot be read is
/// warned of and counts as a gap. It uses HDF5.
features::Briefing recall(const std::map<uint64_t, wire::Location>& earlier,
                          const std::string& stream, uint64_t step);

}  // namespace jitstager::stager
