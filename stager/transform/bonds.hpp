// From pairs of neighbours to a stream of bonds and each record's coordination.
#pragma once

#include "stager/transform/context.hpp"

namespace jitstager::stager {

/// A PAIR function: says for each pair, given as two rows of `records` and a distance, whether it
/// is a bond.
using PairJudge =
    std::function<std::vector<unsigned char>(const wire::Table& records, const wire::Table& pairs)>;

struct Bonds {
  wire::Table bonds;         ///< id1, id2, perhaps type1 and type2, and distance.
  wire::Table coordination;  ///< One column, with a row for each record.
};

/// Collective. If `judge` is empty, every pair within the range is a bond.
Bonds find_bonds(const TransformContext& context, const wire::Table& table, const BondRange& range,
                 const PairJudge& judge);

}  // namespace jitstager::stager
