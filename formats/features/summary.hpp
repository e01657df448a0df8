// The summary of one block, or of several in a row, from which the stagers compute a step's
// features. Summaries merge without rounding, so the features do not depend on how the records were
// split.
#pragma once

#include <map>

#include "formats/features/point_set.hpp"
#include "formats/features/profile.hpp"
#include "formats/features/range_query.hpp"
#include "formats/features/remembered.hpp"
#include "formats/features/tag.hpp"

namespace jitstager::features {

/// What a pass over a block is for. An operator that needs something of its own step takes several,
/// with an answer from the stagers after each. They come from the last of these to the first.
enum class Pass : uint8_t {
  final,     ///< It cooks the block.
  whole,     ///< It finds the keys of --whole among the records that the filters keep.
  features,  ///< It only summarises.
  ids        ///< It lists the ids, which must not repeat if values are remembered.
};

struct Histogram {
  static constexpr uint32_t max_bins = 65536;
  /// The slots that follow the bins.
  enum Outside : uint8_t { below, above, undefined, outside_slots };

  std::string name;
  double lo = 0;
  double hi = 0;
  std::vector<uint64_t> counts;   ///< By slot.
  std::vector<ExactSum> weights;  ///< By slot, where there are weights.

  size_t bins() const { return counts.size() - outside_slots; }
};

/// Spill files hold its CBOR, so members may be added but never renamed, here or in nested types.
/// Subjects (the summarised columns and functions), sites and histograms are in the snippet's
/// order.
struct Summary {
  uint64_t count = 0;  ///< The number of records whose weight is not zero.
  std::vector<Moments> subjects;
  RangeCountsList answers;  ///< Counts of the values near each quantile of the previous step.
  std::vector<Sites> sites;
  std::vector<Histogram> histograms;
  std::vector<IdSet> kept_ids;  ///< For each block, its kept ids that no earlier step has kept.
  std::vector<Tag> tags;
  std::vector<JointMoments> covariances;
  std::vector<Profile> profiles;
  Pass pass = Pass::final;                   ///< The earliest that any of its blocks is in.
  std::vector<Moments> tops;                 ///< Those of each top(), without weights.
  std::vector<IdSet> whole_keys;             ///< For each block.
  std::vector<RememberedUpdate> remembered;  ///< For each block.
  uint64_t bytes_exchanged = 0;              ///< Between taps and stagers, for the earlier passes.

  std::map<std::string, double> used;  ///< The features that the kernel was given.
  std::optional<uint64_t> used_step;   ///< The step that the features in `used` describe.

  /// Adds blocks that come after ours, and that the same operator has seen. Throws Error if
  /// their histograms have other bins.
  void append(const Summary& later);
  /// The size of its arrays, which counts as data moved.
  uint64_t payload_bytes() const;
};

/// Appends `later` to `summary`. Either may be absent, for blocks that no kernel has run on.
void append(std::optional<Summary>& summary, const std::optional<Summary>& later);

JITSTAGER_DECLARE_JSON(Summary);

}  // namespace jitstager::features
