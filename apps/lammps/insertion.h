// Adds `fix smarttap` to a running LAMMPS, so that an unchanged script is tapped. The linked LAMMPS
// and the plugin share it.
//
// $JITSTAGER_LAMMPS_TAP has lines of a key and a value: `every`, and any number of `column`,
// `compute`, `element` and `attribute`. Under --replace-dump the interval and the columns come from
// the commands `smarttap_dump define GROUP N COLUMN ...`, `smarttap_dump modify ...` and
// `smarttap_dump remove`, which the launcher puts in place of the dump's own.
#pragma once

#include "lammps.h"

namespace jitstager::lammps {

/// It may be called again, as it is for a plugin after each `clear`.
void install_fix(LAMMPS_NS::LAMMPS* lammps);

}  // namespace jitstager::lammps
