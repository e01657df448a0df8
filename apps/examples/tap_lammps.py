"""Taps any build of LAMMPS that has its Python module, with no fix and no compiling.

    jitstager run -e 'c_pe > -3' -o out -- mpirun -np 4 python tap_lammps.py in.script 100

gives an output every 100 timesteps of each `run N` in the script. A third argument adds that many
outputs after the script's end. It shows how a driver of your own can tap LAMMPS; for scripts with
loops, or with runs in other files, use `jitstager lammps --lmp`.
"""

import re
import sys
from pathlib import Path

import jitstager
import numpy as np
from lammps import LMP_STYLE_ATOM, LMP_TYPE_VECTOR, lammps

RUN = re.compile(r"\s*run\s+(\d+)\s*(#.*)?")
CANNOT_FOLLOW = re.compile(r"""\s*(jump|include|clear|run)\b|\s*if\b.*["']\s*run\b""")


def put(simulation: lammps, tap: jitstager.Tap) -> None:
    # LAMMPS's arrays go on past this rank's own atoms, and move between runs.
    own = simulation.extract_setting("nlocal")
    energies = simulation.numpy.extract_compute("tapped_pe", LMP_STYLE_ATOM, LMP_TYPE_VECTOR)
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


def run(simulation: lammps, tap: jitstager.Tap, timesteps: int, every: int) -> None:
    """Does what `run` does, in pieces that end on the timesteps of the outputs."""
    if not simulation.has_id("compute", "tapped_pe"):
        # LAMMPS tallies energies per atom only on timesteps that something has asked for.
        simulation.command("compute tapped_pe all pe/atom")
        simulation.command("compute tapped_sum all reduce sum c_tapped_pe")
        simulation.command(f"fix tapped_sum all ave/time {every} 1 {every} c_tapped_sum")
    start = now = simulation.extract_global("ntimestep")
    stop = start + timesteps
    while True:
        end = min((now // every + 1) * every, stop)
        setup = f"pre {'yes' if now == start else 'no'} post {'yes' if end == stop else 'no'}"
        simulation.command(f"run {end - now} start {start} stop {stop} {setup}")
        if end % every == 0 and end > now:
            put(simulation, tap)
        now = end
        if now == stop:
            return


def main(script: str, every: int, more_outputs: int = 0) -> None:
    text = Path(script).read_text(encoding="utf-8-sig")
    lines = re.sub(r"&[ \t]*\n", "", text).splitlines()
    for line in lines:
        if CANNOT_FOLLOW.match(line) and not RUN.fullmatch(line):
            sys.exit(f"tap_lammps.py cannot follow '{line.strip()}'; use `jitstager lammps --lmp`")
    if more_outputs > 0:
        lines.append(f"run {more_outputs * every}")
    simulation = lammps()
    rank, ranks = (simulation.extract_setting(name) for name in ("world_rank", "world_size"))
    with jitstager.Tap("atoms", rank, ranks) as tap:
        commands: list[str] = []
        for line in lines:
            if found := RUN.fullmatch(line):
                simulation.commands_string("\n".join([*commands, ""]))
                commands.clear()
                run(simulation, tap, int(found[1]), every)
            else:
                commands.append(line)
        simulation.commands_string("\n".join([*commands, ""]))
    # mpirun wants it, but in some builds without MPI it crashes.
    if simulation.has_mpi_support:
        simulation.finalize()


if __name__ == "__main__":
    main(sys.argv[1], *map(int, sys.argv[2:4]))
