// A feature set is what the stagers send to every tap and stager that may cook a step: the global
// features, the sites for near(), the ids for kept_before(), and the values that STEER assigned.
//
// It does not depend on the step's operator. Each feature is stored under a key that spells out
// everything its value depends on, so an operator finds either the right feature or none.
#pragma once

#include <map>
#include <memory>

#include "formats/features/id_set.hpp"
#include "formats/features/moments.hpp"
#include "formats/features/point_set.hpp"
#include "formats/features/remembered.hpp"

namespace jitstager::features {

/// Step files hold its CBOR, so members may be added but never renamed.
struct FeatureSet {
  uint64_t step = 0;
  bool is_own = false;  ///< True if the features describe this step, and not the previous one.
  /// The features' values, by the keys that jit/setup.cpp makes.
  std::map<std::string, double> values;
  std::map<std::string, Sites> sites;
  /// For each quantile, the range in which to expect it next.
  std::map<std::string, std::pair<Key, Key>> windows;

  std::map<std::string, std::string> steered;  ///< The values that STEER gave to PARAMs, as text.
  /// `Version::assigned` of the version whose STEER ran. If the user has set a PARAM since, this
  /// differs from the current version's, and the user's value wins.
  std::map<std::string, uint32_t> assigned;

  std::string id_column;   ///< The column given to kept_before(); empty if it is not used.
  uint64_t ids_since = 0;  ///< The first step whose ids count.
  IdSet ids;               ///< The ids kept so far, or only the new ones if `adds_ids` is set.
  bool adds_ids = false;   ///< `ids` must be added to those of the stream's previous feature set.

  // These are only for a step's own feature set, and say what its passes so far have found.
  bool has_only_checked_ids = false;  ///< There are no `values` or `sites` yet.
  std::string mismatch;               ///< Why the step's ids do not let values be remembered.
  std::optional<IdSet> whole_keys;

  /// The first step whose values are remembered; none if none are.
  std::optional<uint64_t> remembered_since;
  /// What the step before has changed in them. Taps and step files do not get it.
  std::optional<RememberedUpdate> remembered;
  std::optional<uint64_t> triggered_until;  ///< The last step that an --after still covers.
};

JITSTAGER_DECLARE_JSON(FeatureSet);

/// A feature set with its ids completed and its sites in search trees, ready for kernels to use. It
/// is immutable, so threads may share it.
struct PreparedFeatures {
  /// `earlier` is the stream's last feature set. It is needed if this one adds ids, or is a step's
  /// own.
  explicit PreparedFeatures(FeatureSet received,
                            const std::shared_ptr<const PreparedFeatures>& earlier = nullptr);

  /// The values of the version's PARAMs: those that the user set, overridden by those that STEER
  /// has assigned since.
  std::map<std::string, std::string> parameters_for(const wire::Version& version,
                                                    uint32_t rank) const;

  FeatureSet feature_set;  ///< Its `ids` are complete, so `adds_ids` is false.
  std::map<std::string, PointSet> point_sets;
  /// The update has moved here from the feature set. It is null at a tap, and if nothing is
  /// remembered.
  std::shared_ptr<const RememberedTable> remembered;
  /// If these are a step's own features, those of the step before it. A snippet may need both.
  std::shared_ptr<const PreparedFeatures> before;
};

using FeaturesPointer = std::shared_ptr<const PreparedFeatures>;

}  // namespace jitstager::features
