// From exact sums to doubles. Each result is worked out exactly and rounded once, so a variance is
// as good at a mean of 10^15 as at zero.
#pragma once

#include "formats/features/moments.hpp"

namespace jitstager::specializer {

double rounded(const features::ExactSum& sum);
/// NaN if `whole` is zero.
double share(const features::ExactSum& part, const features::ExactSum& whole);

/// If there are no values, the sum is 0 and the others are NaN. Infinities act as in IEEE sums.
double minimum(const features::Moments& moments);
double maximum(const features::Moments& moments);
double sum(const features::Moments& moments);
double mean(const features::Moments& moments);
/// These two are of the population: they divide by the count, or by the total weight.
double variance(const features::Moments& moments);
double stddev(const features::Moments& moments);
/// It too is of the population. It is NaN if there are no values, or one is infinite.
double covariance(const features::JointMoments& joint);

}  // namespace jitstager::specializer
