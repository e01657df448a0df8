#include "jit/feature_uses.hpp"

#include <fmt/format.h>

#include <cmath>

#include "formats/features/profile.hpp"

namespace jitstager::jit {

std::string ProfileUse::objection_to(const std::vector<double>& bins) const {
  double all = 1;
  for (const double count : bins) {
    if (!(count >= 1))
      return fmt::format("the profile '{}' has {} bins on an axis, and needs at least 1", name,
                         count);
    all *= std::floor(count);
  }
  if (all <= features::Profile::max_bins) return {};
  return fmt::format("the profile '{}' has {:.0f} bins, and the limit is {}", name, all,
                     features::Profile::max_bins);
}

}  // namespace jitstager::jit
