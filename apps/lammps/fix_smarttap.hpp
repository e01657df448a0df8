// fix ID group smarttap N attribute ...
//
// Gives the group's atoms to the stream ID on the timesteps at which `dump ID group custom N` would
// write them. N may be v_NAME. `fix_modify ID element A B ...` names the atom types.
#pragma once

#include <string>
#include <vector>

#include "apps/lammps/atom_columns.hpp"

namespace jitstager::lammps {

class FixSmarttap : public LAMMPS_NS::Fix {
 public:
  FixSmarttap(LAMMPS_NS::LAMMPS* lammps, int count, char** words);

  int setmask() override {
    using namespace LAMMPS_NS::FixConst;
    return PRE_FORCE | PRE_REVERSE | END_OF_STEP;
  }
  /// Forces are computed between these two. Ghosts and atoms are exchanged outside them.
  void pre_force(int /*virial_flag*/) override { smarttap_phase(tap_, SMARTTAP_COMPUTE); }
  void pre_reverse(int /*energy_flag*/, int /*virial_flag*/) override {
    smarttap_phase(tap_, SMARTTAP_COMMUNICATE);
  }
  void init() override;
  void setup(int virial_flag) override;
  void min_setup(int virial_flag) override;
  void end_of_step() override;
  int modify_param(int count, char** words) override;

  std::vector<std::string> elements;
  LAMMPS_NS::bigint last_output = -1;  ///< So that a run does not repeat the last one's last step.

  /// A stream stays open when its fix is removed, so that a new fix of that ID continues it. This
  /// closes them all, and returns once their steps are stored or spilled.
  static void close_streams();

 private:
  void output();
  void schedule_next();
  void describe_step();
  Values select_group(const Values& all, std::vector<char>& selected) const;
  void check(int code);

  smarttap* tap_;
  int every_ = 0;
  std::string variable_;
  std::vector<std::string> names_;
  std::vector<Reader> readers_;
  std::vector<std::vector<char>> selected_;
  std::vector<int> members_;
  LAMMPS_NS::bigint next_output_ = -1;
  std::string last_warning_;
};

}  // namespace jitstager::lammps
