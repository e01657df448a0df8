"""Exported files in the tools that they are for."""

import ase.io
import MDAnalysis
import numpy as np
import pytest
from conftest import DUMPS
from ovito.io import import_file


@pytest.mark.parametrize(
    "sample", ["lmp_triclinic_allcoords.dump", "lmp_thresh_empty.dump", "triclinic_bounds.dump"]
)
def test_ovito_sees_in_the_export_what_it_selects_in_the_original(jitstager, sample):
    jitstager("replay", DUMPS / sample, "-e", "x > 0.3", "--to", "lammps", "-o", "kept.dump")
    original, exported = import_file(str(DUMPS / sample)), import_file("kept.dump")
    assert exported.num_frames == original.num_frames
    for whole, kept in zip(original.frames, exported.frames, strict=True):
        chosen = whole.particles.positions[:, 0] > 0.3
        assert np.array_equal(kept.particles.identifiers, whole.particles.identifiers[chosen])
        assert np.array_equal(kept.particles.positions, whole.particles.positions[chosen])
        assert np.array_equal(kept.cell, whole.cell)
        assert kept.attributes["Timestep"] == whole.attributes["Timestep"]


def test_ase_reads_the_export(jitstager):
    sample = DUMPS / "lmp_triclinic_allcoords.dump"
    jitstager("replay", sample, "-e", "id <= 30", "--to", "lammps", "-o", "kept.dump")
    original = ase.io.read(sample, ":", format="lammps-dump-text")
    exported = ase.io.read("kept.dump", ":", format="lammps-dump-text")
    for whole, kept in zip(original, exported, strict=True):
        assert np.array_equal(kept.positions, whole.positions[:30])
        assert np.array_equal(kept.cell, whole.cell)


def test_mdanalysis_gives_each_id_its_row(jitstager):
    frame = (
        "ITEM: UNITS\nreal\nITEM: TIME\n{}\nITEM: TIMESTEP\n{}\nITEM: NUMBER OF ATOMS\n2\n"
        "ITEM: BOX BOUNDS pp pp pp\n0 10\n0 20\n0 30\nITEM: ATOMS id type element x y z vx fx\n{}"
    )
    with open("a.dump", "w") as file:
        file.write(frame.format(0, 0, "9 1 C 1 2 3 0.001 1\n4 2 O 4 5 6 0.002 2\n"))
        file.write(frame.format(500, 250, "7 1 C 7 8 9 0.003 3\n9 1 C 1.5 2 3 0.004 4\n"))
    jitstager("replay", "a.dump", "--to", "h5md", "-o", "a.h5md")

    universe = MDAnalysis.Universe.empty(3).load_new("a.h5md")
    nan = [np.nan] * 3
    expected = [[[4, 5, 6], nan, [1, 2, 3]], [nan, [7, 8, 9], [1.5, 2, 3]]]
    for step, positions in zip(universe.trajectory, expected, strict=True):
        np.testing.assert_array_equal(step.positions, positions)
        np.testing.assert_allclose(step.dimensions, [10, 20, 30, 90, 90, 90])
    last = universe.trajectory[1]
    assert last.time == pytest.approx(0.5)
    assert last.velocities[2, 0] == pytest.approx(4)
    assert last.forces[2, 0] == pytest.approx(4 * 4.184)
