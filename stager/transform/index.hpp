// An index of a step's columns: the range of each block of rows, and a bitmap of rows for each bin
// of values. docs/formats.md describes the datasets.
#pragma once

#include "formats/features/tag.hpp"
#include "jit/plan.hpp"
#include "stager/transform/context.hpp"

namespace jitstager::stager {

/// Collective. Adds the index's datasets to `context.auxiliary`.
void add_index(TransformContext& context, const wire::Table& table,
               const std::vector<std::string>& columns);

/// Joins the bins and bitmaps of consecutive runs of rows, and adds them under `path`. Returns each
/// run's count in each bin.
std::vector<uint64_t> add_bitmaps(const std::string& path, std::span<const features::Tag> runs,
                                  std::vector<files::Dataset>& auxiliary);

/// The datasets that blocks_for() needs.
files::DatasetChoice index_for(const wire::Schema& schema, const jit::Condition& condition);

/// The rows that may meet the condition, in whole blocks; all of them if there is no index.
std::vector<files::Rows> blocks_for(const files::StepHeader& header,
                                    const jit::Condition& condition);

}  // namespace jitstager::stager
