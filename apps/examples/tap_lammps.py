"""Taps any build of LAMMPS that has its Python module, with no fix and no compiling.

    jitstager run -e 'c_pe > -3' -o out -- mpirun -np 4 python tap_lammps.py in.setup 100 50

runs the script, and then 50 times 100 timesteps, with an output after each.
"""

import sys

import jitstager
import numpy as np
from lammps import LMP_STYLE_ATOM, LMP_TYPE_VECTOR, lammps


def put(simulation: lammps, tap: jitstager.Tap) -> None:
    # LAMMPS's arrays go on past this rank's own atoms, and move between runs.
    own = simulation.extract_setting("nlocal")
    energies = simulation.numpy.extract_compute("pe", LMP_STYLE_ATOM, LMP_TYPE_VECTOR)
    atoms = {}
    if own > 0:
        array = simulation.numpy.extract_atom
        atoms = {
            "id": array("id")[:own].astype(np.int64),
            "type": array("type")[:own],
            "x,y,z": array("x")[:own],
            "vx,vy,vz": array("v")[:own],
            "c_pe": energies[:own],
        }
    lo, hi, xy, yz, xz, periodic, _ = simulation.extract_box()
    boundary = " ".join("pp" if flag else "ff" for flag in periodic)
    tilt = (xy, xz, yz) if simulation.extract_setting("triclinic") else None
    timestep = simulation.extract_global("ntimestep")
    units = simulation.extract_global("units")
    tap.put(timestep, atoms, box=jitstager.Box(lo, hi, boundary, tilt), units=units)


def main(script: str, every: int, outputs: int) -> None:
    simulation = lammps()
    simulation.file(script)
    # LAMMPS tallies energies per atom only on timesteps that something has asked for.
    simulation.command("compute pe all pe/atom")
    simulation.command("compute total all reduce sum c_pe")
    simulation.command("thermo_style custom step temp c_total")
    rank, ranks = (simulation.extract_setting(name) for name in ("world_rank", "world_size"))
    with jitstager.Tap("atoms", rank, ranks) as tap:
        for output in range(outputs):
            simulation.command(f"run {every} post no pre {'no' if output else 'yes'}")
            put(simulation, tap)
    simulation.finalize()


if __name__ == "__main__":
    main(sys.argv[1], int(sys.argv[2]), int(sys.argv[3]))
