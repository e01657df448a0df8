// Turns a kernel's side columns into a block's summary. A tap does this on its progress thread, so
// the simulation waits only for the kernel's one pass.
#pragma once

#include "formats/features/summary.hpp"
#include "jit/setup.hpp"

namespace jitstager::jit {

/// `sides` has a row for each record that the kernel saw, and it kept `kept` of them.
features::Summary summarise(const Compilation& compilation, const Setup& setup,
                            const wire::Table& sides, uint64_t kept,
                            std::vector<features::Sites> sites);

/// The tags still lack the bins of their rows.
std::vector<features::Tag> tag(const wire::Table& cooked, const std::vector<std::string>& columns,
                               uint32_t rank);

/// The side columns that range queries read; none if the operator has no quantile.
wire::Table subjects_of(const FeatureUses& needs, const wire::Table& sides);

}  // namespace jitstager::jit
