// The values that previous(), initial() and the like remember for each id.
//
// Every stager has the whole table, and brings it up to date with each step's update. A tap has the
// rows of its own ids, which its stager sends it as an update too.
#pragma once

#include <bit>
#include <map>
#include <span>

#include "formats/features/sorted_ids.hpp"

namespace jitstager::features {

/// An id is forgotten once it has been absent from more than this many steps in a row.
constexpr uint8_t longest_absence = 100;

/// A NaN that stands for no value. Any NaN that is remembered has other bits.
constexpr uint64_t no_value_bits = 0x7ff8'0000'dead'0001;
inline bool is_no_value(double value) { return std::bit_cast<uint64_t>(value) == no_value_bits; }

struct IdValues {
  SortedIds ids;
  std::vector<double> values;

  void add(uint64_t id, double value) {
    ids.values.push_back(id);
    values.push_back(value);
  }
};

/// Side files hold its CBOR, so members may be added but never renamed.
struct RememberedUpdate {
  SortedIds present;  ///< The ids that the step had.
  /// The values that have changed, by the keys that jit/setup.cpp makes. A key that is not here is
  /// no longer asked for, and is forgotten.
  std::map<std::string, IdValues> changed;
  /// If this is set, the update is a whole table: `present` has all its ids, and this has a byte
  /// for each, with the number of steps for which it has been absent.
  std::optional<std::string> absences;

  /// Joins those of a step's blocks.
  static RememberedUpdate join(const std::vector<RememberedUpdate>& blocks);
  uint64_t payload_bytes() const;
};

JITSTAGER_DECLARE_JSON(RememberedUpdate);

class RememberedTable {
 public:
  size_t size() const { return ids_.size(); }
  /// The value of each of the ascending `ids`, or a NaN for which is_no_value() holds.
  std::vector<double> look_up(const std::string& key, std::span<const uint64_t> ids) const;

  /// The table after one more step. Ids are kept through `most_absent` steps that lack them.
  RememberedTable updated(const RememberedUpdate& update, uint8_t most_absent) const;
  /// An update that makes any table equal to this one.
  RememberedUpdate snapshot() const;
  /// The least update that gives `other` our values for `ids`.
  RememberedUpdate update_for(const RememberedTable& other, SortedIds ids) const;

 private:
  std::vector<uint64_t> ids_;
  std::string absences_;
  std::map<std::string, std::vector<double>> columns_;
};

}  // namespace jitstager::features
