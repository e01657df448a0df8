#include "formats/features/feature_set.hpp"

#include <utility>

namespace jitstager::features {

JITSTAGER_DEFINE_JSON(FeatureSet, step, is_own, values, sites, windows, steered, assigned,
                      id_column, ids_since, ids, adds_ids, has_only_checked_ids, mismatch,
                      whole_keys, remembered_since, remembered, triggered_until)

PreparedFeatures::PreparedFeatures(FeatureSet received, const FeaturesPointer& earlier)
    : feature_set(std::move(received)) {
  if (feature_set.is_own && earlier && earlier->feature_set.step == feature_set.step)
    before = earlier->feature_set.is_own ? earlier->before : earlier;
  if (feature_set.remembered_since && earlier) remembered = earlier->remembered;
  if (const auto update = std::exchange(feature_set.remembered, std::nullopt)) {
    const RememberedTable nothing;
    remembered = std::make_shared<RememberedTable>(
        (remembered ? *remembered : nothing).updated(*update, longest_absence));
  }
  if (std::exchange(feature_set.adds_ids, false) && earlier != nullptr) {
    feature_set.ids = IdSet::union_of(std::array{earlier->feature_set.ids, feature_set.ids});
  }
  for (const auto& [key, sites] : feature_set.sites) point_sets.try_emplace(key, sites.points);
}

std::map<std::string, std::string> PreparedFeatures::parameters_for(const wire::Version& version,
                                                                    uint32_t rank) const {
  const auto is_untouched = [&](const std::string& name) {
    const auto when = [&name](const auto& assigned) {
      return assigned.contains(name) ? assigned.at(name) : 0;
    };
    return when(version.assigned) == when(feature_set.assigned);
  };
  std::map<std::string, std::string> values = version.for_rank(rank).parameters;
  for (const auto& [name, value] : feature_set.steered) {
    if (is_untouched("") && is_untouched(name)) values[name] = value;
  }
  return values;
}

}  // namespace jitstager::features
