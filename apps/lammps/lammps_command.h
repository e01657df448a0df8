// LAMMPS's base class of commands. Its release of 29 Sep 2021 has the class, but does not install
// its header, so the same layout is declared here.
#pragma once

#if __has_include("command.h")
#include "command.h"
#else
#include "pointers.h"

namespace LAMMPS_NS {  // NOLINT(readability-identifier-naming)

class Command : protected Pointers {
 public:
  explicit Command(LAMMPS* lammps) : Pointers(lammps) {}
  virtual void command(int count, char** words) = 0;
};

}  // namespace LAMMPS_NS
#endif
