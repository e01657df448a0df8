// Which atoms are tapped: those of a group that meet the `thresh` and `region` of `dump_modify`.
#pragma once

#include <string>
#include <vector>

#include "smarttap_columns.h"

namespace LAMMPS_NS {  // NOLINT(readability-identifier-naming)
class Region;
}

namespace jitstager::lammps {

class Selection {
 public:
  /// Takes the `group`, `region` or `thresh` at the start of `words`. Returns how many words that
  /// was, or 0 if it is none of them.
  int take_setting(LAMMPS_NS::LAMMPS* lammps, int count, char** words);

  /// Finds what the settings name, as a run starts. It sets `context.group` if they name one.
  void init(ColumnContext& context);

  bool is_everything() const {
    return group_bit_ == 1 && region_ == nullptr && thresholds_.empty();
  }
  /// Collective. Returns the indices of this rank's chosen atoms.
  const std::vector<int>& choose(LAMMPS_NS::LAMMPS* lammps);

 private:
  using Comparison = bool (*)(double, double);

  struct Threshold {
    std::string attribute;
    Comparison is_met;
    double value;
    Reader read;
  };

  std::string group_name_;
  int group_bit_ = 1;
  std::string region_name_;
  LAMMPS_NS::Region* region_ = nullptr;
  std::vector<Threshold> thresholds_;
  std::vector<int> chosen_;
};

}  // namespace jitstager::lammps
