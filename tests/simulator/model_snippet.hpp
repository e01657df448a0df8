// What a scenario's snippet needs and remembers, in place of jit/setup.cpp and jit/block_pass.cpp.
//
// A block has one record, whose id moves to another rank every second step. Each id remembers the
// last step in which it changed. The real tables carry those values to whoever cooks the block. The
// feature set also lists them all as plain features, against which the tables are checked.
#pragma once

#include "formats/features/feature_set.hpp"
#include "formats/features/summary.hpp"
#include "stager/cook/step_metadata.hpp"
#include "tests/simulator/scenario.hpp"

namespace jitstager::simulator {

/// The pass that a raw block is due for, once these features have come.
features::Pass pass_with(const Scenario& scenario, const features::FeatureSet& given);

/// Makes that pass over a block of a snippet that remembers. It fails unless `table`, which may be
/// null, has the right value for the block's id.
features::Summary remember(const wire::Frame& block, features::Pass pass,
                           const features::FeatureSet& given,
                           const features::RememberedTable* table);

/// Adds what is remembered after a pass over all blocks to `next`, as FeatureReduction does.
void carry_remembered(const stager::StepMetadata& step, const features::FeatureSet& used,
                      features::FeatureSet& next);

}  // namespace jitstager::simulator
