// The radial distribution function, as LAMMPS's `compute rdf` gives it for all pairs.
#pragma once

#include "stager/transform/context.hpp"

namespace jitstager::stager {

/// Collective. Adds the profile `rdf`. Its counts are the pairs, its weights those that an ideal
/// gas would have, and its means the ratio of the two, g(r).
void add_rdf(TransformContext& context, const wire::Table& table, const Rdf& rdf);

}  // namespace jitstager::stager
