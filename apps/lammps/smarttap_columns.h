// The per-atom attributes of `dump custom`, as columns for a tap.
//
// What LAMMPS already holds is read in place. What it does not, such as scaled coordinates, is
// worked out with the dump's own arithmetic, so that the two agree to the last bit.
#pragma once

#include <smarttap.h>

#include <functional>
#include <string>
#include <vector>

#include "compute.h"
#include "error.h"
#include "fix.h"
#include "lammps.h"

namespace jitstager::lammps {

/// Ends the run, as LAMMPS does for a mistake in a script. All ranks must call it.
[[noreturn]] inline void script_error(LAMMPS_NS::LAMMPS* lammps, const std::string& message) {
  lammps->error->all("fix smarttap", 0, message);
}

struct Values {
  smarttap_type type = SMARTTAP_F64;
  const void* first = nullptr;
  ptrdiff_t stride = 0;
};

/// Gives this rank's values. It is collective, since a compute or variable may be.
using Reader = std::function<Values()>;

struct ColumnContext {
  LAMMPS_NS::LAMMPS* lammps;
  int group;
  int every;                                 ///< 0 if a variable decides.
  const std::vector<std::string>* elements;  ///< By atom type, from 0.
};

/// Gives the value of a global compute or fix, or of an equal-style variable. It is collective.
using GlobalReader = std::function<double()>;

/// A reader is good until LAMMPS next initialises a run, as computes and fixes can be replaced in
/// between.
template <class SomeReader>
struct Found {
  SomeReader read;      ///< It is null if this run cannot give the values.
  std::string absence;  ///< Why it is null.
};

/// Ends the run with a LAMMPS error if no run could give the attribute.
Found<Reader> find_reader(const std::string& name, const ColumnContext& context);
Found<GlobalReader> find_global_reader(const std::string& name, const ColumnContext& context);

/// These return null if there is none. LAMMPS's own functions for this differ between releases.
LAMMPS_NS::Compute* find_compute(LAMMPS_NS::LAMMPS* lammps, const std::string& id);
LAMMPS_NS::Fix* find_fix(LAMMPS_NS::LAMMPS* lammps, const std::string& id);

}  // namespace jitstager::lammps
