// The entry of the plugin that `jitstager lammps --lmp` builds for the user's own binary.
#include <cstdio>
#include <cstdlib>

#include "atom.h"
#include "comm.h"
#include "compute.h"
#include "domain.h"
#include "fix_smarttap.h"
#include "input.h"
#include "insertion.h"
#include "lammps_command.h"
#include "library.h"
#include "modify.h"
#include "universe.h"
#include "update.h"

namespace jitstager::lammps {
namespace {

using namespace LAMMPS_NS;

/// Runs the user's script. An error of one rank aborts MPI without any exit handler, so the taps
/// are flushed as it passes.
class ScriptCommand : public Command {
 public:
  using Command::Command;

  void command(int /*count*/, char** /*words*/) override {
    try {
      input->file(std::getenv("JITSTAGER_LAMMPS_SCRIPT"));
    } catch (...) {
      FixSmarttap::flush_streams();
      throw;
    }
    FixSmarttap::close_streams();
  }
};

/// Ends the trial script in apps/tools/lammps/plugin.cpp. If the headers are not those of this
/// binary, the members that the fix reads lie elsewhere, and do not hold what that script has set.
class CheckCommand : public Command {
 public:
  using Command::Command;

  void command(int /*count*/, char** /*words*/) override {
    const Compute* energy = find_compute(lmp, "energy");
    const bool has_sizes = lammps_extract_setting(lmp, "tagint") == sizeof(tagint) &&
                           lammps_extract_setting(lmp, "imageint") == sizeof(imageint) &&
                           lammps_extract_setting(lmp, "bigint") == sizeof(bigint);
    const bool has_atoms = atom->nlocal == 6 && atom->ntypes == 1 && atom->rmass_flag == 0 &&
                           atom->tag == lammps_extract_atom(lmp, "id") &&
                           atom->mask == lammps_extract_atom(lmp, "mask") &&
                           atom->image == lammps_extract_atom(lmp, "image") &&
                           static_cast<void*>(atom->x) == lammps_extract_atom(lmp, "x") &&
                           atom->mass == lammps_extract_atom(lmp, "mass");
    const bool has_state = update->ntimestep == 1234 && update->dt == 0.25 &&
                           domain->boxhi[0] == 3 && domain->h[1] == 2 && comm->nprocs == 1 &&
                           universe->nworlds == 1;
    const bool has_styles = energy != nullptr && energy->peratom_flag == 1 &&
                            energy->size_peratom_cols == 0 &&
                            find_fix(lmp, FixSmarttap::added_id) == modify->fix[modify->nfix - 1];
    if (!has_sizes || !has_atoms || !has_state || !has_styles)
      script_error(lmp, "the plugin does not find LAMMPS's data where the headers say");
    std::puts("The plugin matches this LAMMPS.");
  }
};

}  // namespace
}  // namespace jitstager::lammps

/// LAMMPS calls it as it starts, and after each `clear`.
extern "C" void lammpsplugin_init(void* instance, void* /*library*/, void* /*register_style*/) {
  using namespace jitstager::lammps;
  auto* lammps = static_cast<LAMMPS*>(instance);
  install_fix(lammps);
  Input::CommandCreatorMap& commands = *lammps->input->command_map;
  commands["smarttap_script"] = [](LAMMPS* owner) -> Command* { return new ScriptCommand(owner); };
  commands["smarttap_check"] = [](LAMMPS* owner) -> Command* { return new CheckCommand(owner); };
}
