"""Exports of a filtered molecular run, as MDAnalysis and OVITO open them."""

import shutil
from pathlib import Path

import MDAnalysis
import numpy as np
import pytest
from conftest import needs_debians_lammps
from dumps import read_run
from ovito.io import import_file

pytestmark = needs_debians_lammps

PEPTIDE = Path("/usr/share/lammps/examples/peptide")
FORMATS = {"lammps": "kept.lammpsdump", "h5md": "kept.h5md", "netcdf": "kept.nc"}


@pytest.fixture
def peptide(jitstager):
    shutil.copy(PEPTIDE / "data.peptide", ".")
    script = (PEPTIDE / "in.peptide").read_text().rpartition("\nrun")[0]
    Path("in.peptide").write_text(script + "\nrun 20\n")
    tap = ("--every", 10, "--tap", "id,type,x,y,z,vx,vy,vz,q", "-e", "x < 45 && vx > -0.01")
    jitstager("lammps", *tap, "-o", "out", "--", "-in", "in.peptide", "-log", "none")
    steps = read_run("out")
    assert len({len(step["id"]) for step in steps}) == 3
    return steps


def bonds_by_id(universe):
    return {(tuple(sorted(bond.atoms.ids)), bond.type) for bond in universe.bonds}


@pytest.mark.filterwarnings("ignore")
def test_mdanalysis_opens_each_trajectory_with_its_topology(jitstager, peptide):
    whole = MDAnalysis.Universe("data.peptide", format="DATA")
    ids = np.unique(np.concatenate([step["id"] for step in peptide]))
    original = whole.atoms[np.isin(whole.atoms.ids, ids)]
    for form, name in FORMATS.items():
        options = ("--topology", "data.peptide", "--overwrite")
        jitstager("export", "out", "--to", form, "-o", name, *options)
        universe = MDAnalysis.Universe("kept.data", name)
        for attribute in ("ids", "types", "resids", "charges", "masses"):
            assert list(getattr(universe.atoms, attribute)) == list(getattr(original, attribute))
        among = {bond for bond in bonds_by_id(whole) if set(bond[0]) <= set(ids)}
        assert bonds_by_id(universe) == among and len(among) > 100
        for frame, step in zip(universe.trajectory, peptide, strict=True):
            rows = np.searchsorted(ids, step["id"])
            expected = np.full((len(ids), 3), np.nan)
            expected[rows] = np.column_stack([step[axis] for axis in "xyz"])
            # MDAnalysis moves a dump's box to the origin.
            shift = np.nanmean(frame.positions - expected, axis=0) if form == "lammps" else 0
            np.testing.assert_allclose(frame.positions - shift, expected, atol=1e-4)
            np.testing.assert_allclose(frame.dimensions, whole.dimensions, rtol=1e-6)
        if form == "netcdf":
            last = universe.trajectory[-1]
            assert last.time == pytest.approx(0.04)
            np.testing.assert_allclose(last.velocities[rows, 0], 1000 * step["vx"], rtol=1e-6)


def test_ovito_reads_netcdf_with_a_tilted_cell_and_other_columns(jitstager, melt):
    path, frames = melt
    jitstager("replay", path, "-e", "id % 3 == 0", "--to", "netcdf", "-o", "kept.nc")
    for data, frame in zip(import_file("kept.nc").frames, frames, strict=True):
        kept = np.flatnonzero(frame["id"] % 3 == 0)
        kept = kept[np.argsort(frame["id"][kept])]
        np.testing.assert_array_equal(data.particles.identifiers, frame["id"][kept])
        np.testing.assert_array_equal(data.particles.particle_types, frame["type"][kept])
        np.testing.assert_array_equal(data.particles["c_pe"], frame["c_pe"][kept])
        np.testing.assert_allclose(data.particles.positions[:, 1], frame["y"][kept], atol=1e-5)
        np.testing.assert_allclose(data.cell[:, :3].T, frame["cell"], atol=1e-9)


FRAME = "ITEM: TIMESTEP\n0\nITEM: NUMBER OF ATOMS\n1\nITEM: ATOMS id x y z\n2 0 0 0\n"
HEADER = "title\n\n2 atoms\n1 atom types\n0 1 xlo xhi\n0 1 ylo yhi\n0 1 zlo zhi\n\n"


@pytest.mark.parametrize(
    "atoms, status, said",
    [
        ("Atoms\n\n1 1 0 0 0\n2 1 0.5 0 0", 0, "2 1 1 0 0.5 0 0\n"),
        ("Atoms # charge\r\n\r\n2 1 -1 0.5 0 0 0 0 1 # ion\r\n", 0, "2 1 1 -1 0.5 0 0 0 0 1\n"),
        ("Atoms\n\n2 1 1 0.5 0 0\n", 1, "line 11: its atom style must be"),
        ("Atoms\n\n1 1 0 0 0\n", 1, "has no atom 2"),
    ],
)
def test_data_files_of_other_styles_are_converted_or_refused(jitstager, atoms, status, said):
    Path("a.dump").write_text(FRAME)
    Path("in.data").write_bytes((HEADER + atoms).encode())
    jitstager("replay", "a.dump", "-o", "out", "--transport", "file")
    export = ("export", "out", "--to", "lammps", "--topology", "in.data")
    printed = jitstager(*export, "-o", "b.dump", status=status)
    assert said in (printed if status else Path("b.data").read_text())
    assert Path("b.dump").exists() == (status == 0)
    assert "another name" in jitstager(*export, "-o", "in.dump", "--overwrite", status=2)
