// LAMMPS's headers. They were written for fmt 8, and name a function that fmt 9 has dropped; they
// compile once it is declared, as long as nothing calls LAMMPS's formatting overloads.
#pragma once

#include <fmt/format.h>

#if FMT_VERSION >= 90000
namespace fmt {
template <class... Arguments, class Format>
format_args make_args_checked(const Format& format, const Arguments&... arguments);
}
#endif

#include <lammps/atom.h>
#include <lammps/comm.h>
#include <lammps/compute.h>
#include <lammps/domain.h>
#include <lammps/error.h>
#include <lammps/fix.h>
#include <lammps/input.h>
#include <lammps/lammps.h>
#include <lammps/memory.h>
#include <lammps/modify.h>
#include <lammps/update.h>
#include <lammps/variable.h>

#include <string>

namespace jitstager::lammps {

/// Ends the run, as LAMMPS does for a mistake in a script. All ranks must call it.
[[noreturn]] inline void script_error(LAMMPS_NS::LAMMPS* lammps, const std::string& message) {
  lammps->error->all("fix smarttap", 0, message);
}

}  // namespace jitstager::lammps
