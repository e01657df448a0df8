// fix ID group smarttap N attribute ...
//
// Gives the group's atoms to the stream ID on the timesteps at which `dump ID group custom N` would
// write them. N may be v_NAME. `fix_modify` takes `attr`, and those keywords of `dump_modify` that
// choose what is written.
//
// This file, the two smarttap_*.h and their .cpp files also build inside LAMMPS's src, as C++17.
#ifdef FIX_CLASS
// clang-format off
FixStyle(smarttap,FixSmarttap);
// clang-format on
#else

#ifndef LMP_FIX_SMARTTAP_H
#define LMP_FIX_SMARTTAP_H

#include <set>
#include <string>
#include <vector>

#include "fix.h"
#include "smarttap_selection.h"

namespace LAMMPS_NS {  // NOLINT(readability-identifier-naming)

class FixSmarttap : public Fix {
 public:
  /// The ID of the fix that a launcher adds to an unchanged script. Its stream is `atoms`.
  static constexpr const char* added_id = "jitstager_tap";

  FixSmarttap(LAMMPS* lammps, int count, char** words);

  int setmask() override {
    using namespace FixConst;
    return PRE_FORCE | PRE_REVERSE | PRE_FORCE_RESPA | POST_FORCE_RESPA | END_OF_STEP;
  }
  /// Forces are computed between these pairs of hooks. Ghosts and atoms are exchanged outside them.
  void pre_force(int /*virial_flag*/) override { smarttap_phase(tap_, SMARTTAP_COMPUTE); }
  void pre_reverse(int /*energy_flag*/, int /*virial_flag*/) override { end_computing(); }
  void pre_force_respa(int virial_flag, int /*level*/, int /*loop*/) override {
    pre_force(virial_flag);
  }
  void post_force_respa(int /*virial_flag*/, int /*level*/, int /*loop*/) override {
    end_computing();
  }

  void init() override;
  void setup(int virial_flag) override;
  void min_setup(int virial_flag) override;
  void end_of_step() override;
  void post_run() override { remove_minimizer_dump(); }
  int modify_param(int count, char** words) override;

  /// Called wherever a minimizer writes its dumps.
  void output_in_minimizer();

  bool is_enabled = true;
  bigint last_output = -1;  ///< So that a run does not repeat the last one's last step.

  /// These return once all streams' steps are stored or spilled. A stream stays open when its fix
  /// is removed, so that a new fix of that ID continues it. Those that are left close at exit.
  static void flush_streams();
  static void close_streams();

 private:
  using Reader = jitstager::lammps::Reader;
  using Values = jitstager::lammps::Values;

  void set_interval(const std::string& text);
  /// Returns why each attribute that cannot be given in this run is absent.
  std::set<std::string> find_readers();
  void remove_minimizer_dump();
  void end_computing();
  double equal_variable(const std::string& name) const;
  /// Returns false if this timestep is left out, in which case it has used no compute.
  bool write_step();
  void output_in_dynamics();
  void schedule_next();
  /// Collective. It returns the interval that has been requested, or 0.
  int agree_on_requests();
  void change_interval(int every);
  void describe_step();
  Values gather(const Values& all, const std::vector<int>& atoms, std::vector<char>& into) const;
  void warn(const std::string& message) const;
  void check(int code);

  std::string stream_;
  smarttap* tap_;
  int every_ = 0;               ///< It is 0 if a variable decides.
  int requested_interval_ = 0;  ///< The last that was acted on.
  std::string variable_;
  bigint delay_ = 0;
  bool wants_first_ = false;
  std::string skip_variable_;
  std::string refreshed_compute_;
  std::vector<std::string> wanted_;
  std::vector<std::string> wanted_globals_;
  std::vector<std::string> elements_;
  jitstager::lammps::Selection selection_;

  std::vector<std::pair<std::string, Reader> > columns_;
  std::vector<std::pair<std::string, jitstager::lammps::GlobalReader> > globals_;
  std::vector<std::vector<char> > gathered_;
  bigint next_output_ = -1;
  bool has_minimizer_dump_ = false;
  std::string last_warning_;
};

}  // namespace LAMMPS_NS

#endif
#endif
