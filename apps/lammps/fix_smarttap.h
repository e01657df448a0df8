// fix ID group smarttap N attribute ...
//
// Gives the group's atoms to the stream ID on the timesteps at which `dump ID group custom N` would
// write them. N may be v_NAME. `fix_modify ID element A B ...` names the atom types.
//
// This file, smarttap_columns.h and their two .cpp files also build inside LAMMPS's src, as C++17.
#ifdef FIX_CLASS
// clang-format off
FixStyle(smarttap,FixSmarttap);
// clang-format on
#else

#ifndef LMP_FIX_SMARTTAP_H
#define LMP_FIX_SMARTTAP_H

#include <string>
#include <vector>

#include "fix.h"
#include "smarttap_columns.h"

namespace LAMMPS_NS {  // NOLINT(readability-identifier-naming)

class FixSmarttap : public Fix {
 public:
  FixSmarttap(LAMMPS* lammps, int count, char** words);

  int setmask() override {
    using namespace FixConst;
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
  bigint last_output = -1;  ///< So that a run does not repeat the last one's last step.

  /// A stream stays open when its fix is removed, so that a new fix of that ID continues it. This
  /// closes them all, and returns once their steps are stored or spilled. Without it they close at
  /// exit.
  static void close_streams();

 private:
  using Reader = jitstager::lammps::Reader;
  using Values = jitstager::lammps::Values;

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
  std::vector<std::vector<char> > selected_;
  std::vector<int> members_;
  bigint next_output_ = -1;
  std::string last_warning_;
};

}  // namespace LAMMPS_NS

#endif
#endif
