// What the stagers tell everyone who may cook a step: features, sites, kept ids and the values that
// STEER has assigned.
//
// It does not depend on the step's operator. A feature is filed under a key that spells out all
// that its value depends on, so an operator finds either the feature that it means or none.
#pragma once

#include <map>
#include <memory>

#include "formats/features/id_set.hpp"
#include "formats/features/moments.hpp"
#include "formats/features/point_set.hpp"

namespace jitstager::features {

/// Step files hold its CBOR, so members may be added but never renamed.
struct FeatureSet {
  uint64_t step = 0;
  bool is_own = false;  ///< The features are the step's own, and not those of the one before.
  std::map<std::string, double> values;
  std::map<std::string, Sites> sites;
  /// For each quantile, the range in which to expect it next.
  std::map<std::string, std::pair<Key, Key>> windows;

  std::map<std::string, std::string> steered;  ///< PARAMs' values, as text.
  std::map<std::string, uint32_t> assigned;    ///< Of the version that steered them.

  std::string id_column;   ///< The one that kept_before asks about; empty if it is not used.
  uint64_t ids_since = 0;  ///< The first step whose ids count.
  IdSet ids;               ///< All of them, unless:
  bool adds_ids = false;   ///< They add to those of the stream's previous feature set.
};

JITSTAGER_DECLARE_JSON(FeatureSet);

/// A feature set made ready for kernels. Immutable.
struct PreparedFeatures {
  /// `earlier` is needed only if the feature set adds ids.
  explicit PreparedFeatures(FeatureSet news, const PreparedFeatures* earlier = nullptr);

  /// The values for the version's PARAMs: the user's, and over them those that STEER assigned.
  std::map<std::string, std::string> parameters_for(const wire::Version& version,
                                                    uint32_t rank) const;

  FeatureSet feature_set;  ///< With all the ids.
  std::map<std::string, PointSet> point_sets;
};

using FeaturesPointer = std::shared_ptr<const PreparedFeatures>;

}  // namespace jitstager::features
