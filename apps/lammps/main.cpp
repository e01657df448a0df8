// jitstager-lammps: the LAMMPS that this build links, with `fix smarttap` added. It takes LAMMPS's
// own arguments, and `jitstager lammps` starts it.
#include <mpi.h>

#include "apps/lammps/fix_smarttap.h"
#include "apps/lammps/insertion.h"
#include "input.h"

/// An error of one rank ends here without any exit handler, unless LAMMPS throws it.
extern "C" __attribute__((visibility("default"))) int MPI_Abort(MPI_Comm comm, int errorcode) {
  LAMMPS_NS::FixSmarttap::flush_streams();
  return PMPI_Abort(comm, errorcode);
}

int main(int count, char** arguments) {
  MPI_Init(nullptr, nullptr);
  try {
    // It is not destroyed after an error, as that takes all ranks.
    auto* lammps = new LAMMPS_NS::LAMMPS(count, arguments, MPI_COMM_WORLD);
    jitstager::lammps::install_fix(lammps);
    lammps->input->file();
    LAMMPS_NS::FixSmarttap::close_streams();
    delete lammps;
  } catch (const std::exception&) {
    MPI_Abort(MPI_COMM_WORLD, 1);  // LAMMPS has printed the message.
  }
  MPI_Finalize();
}
