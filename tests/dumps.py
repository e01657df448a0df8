"""Text dumps as numpy arrays, and a run's steps through h5py."""

import json
import subprocess
from pathlib import Path

import h5py
import numpy as np

# A tilted crystal that melts, with voids whose walls have high energies.
MELT = """
units lj
lattice fcc 0.8442
region box prism 0 9 0 9 0 9 3 -2 1
create_box 2 box
create_atoms 1 box
region void sphere 0.5 0.5 4 1.6
delete_atoms region void
set group all type/fraction 2 0.3 17
mass * 1.0
velocity all create 2.0 87287
pair_style lj/cut 2.5
pair_coeff * * 1.0 1.0
compute pe all pe/atom
fix 1 all nve
dump 1 all custom 10 melt.dump id type x y z vx c_pe
dump_modify 1 format float %.17g
run 70
"""


def run_melt(directory):
    (directory / "in.melt").write_text(MELT)
    command = ["lmp", "-in", "in.melt", "-log", "none", "-screen", "none"]
    subprocess.run(command, cwd=directory, check=True, timeout=120)
    return directory / "melt.dump"


def read_dump(path):
    """Each frame's columns, and under "cell" its edge vectors."""
    frames = []
    for text in Path(path).read_text().split("ITEM: TIMESTEP\n")[1:]:
        lines = text.splitlines()
        frame = dict(zip(lines[7].split()[2:], np.loadtxt(lines[8:]).T, strict=True))
        (xlo, xhi, xy), (ylo, yhi, xz), (zlo, zhi, yz) = np.loadtxt(lines[4:7])
        lx = xhi - xlo - np.ptp([0, xy, xz, xy + xz])
        frame["cell"] = np.array([[lx, 0, 0], [xy, yhi - ylo - abs(yz), 0], [xz, yz, zhi - zlo]])
        frames.append(frame)
    return frames


def write_dump(path, frames):
    with open(path, "w") as file:
        for step, frame in enumerate(frames):
            rows = np.column_stack(list(frame.values()))
            file.write(f"ITEM: TIMESTEP\n{step}\nITEM: NUMBER OF ATOMS\n{len(rows)}\n")
            file.write(f"ITEM: ATOMS {' '.join(frame)}\n")
            np.savetxt(file, rows, "%.17g")


def read_run(out, stream="atoms"):
    """Each step's columns and annex by their names, and its summary."""
    steps = []
    for index, path in enumerate(sorted(Path(out).glob(f"{stream}_*.h5"))):
        step = {}

        def take(name, node, step=step):
            if isinstance(node, h5py.Dataset):
                step[node.attrs.get("column", name.encode()).decode()] = node[()]

        with h5py.File(path) as file:
            file[f"data/{index}/particles/{stream}"].visititems(take)
            file[f"jitstager/{index}/{stream}"].visititems(take)
        step["summary"] = json.loads(step["provenance"])["summary"]
        steps.append(step)
    return steps
