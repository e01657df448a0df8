"""The grid workloads, against h5py, parallel HDF5, openPMD's own tools and numpy."""

import json
from pathlib import Path

import h5py
import numpy as np
import openpmd_api as opmd
import pytest
from conftest import BUILD
from openpmd_validator.check_h5 import check_file

PLANE = Path(__file__).parents[2] / "apps" / "examples" / "plane.c"


@pytest.fixture
def launch(jitstager):
    def run(options, ranks, name, *arguments):
        program = BUILD / "libexec" / f"jitstager-{name}"
        jitstager("run", *options, "--", "mpirun", "-np", ranks, program, *arguments)

    return run


def meshes(path, step=0):
    with h5py.File(path) as file:
        return {name: mesh[()] for name, mesh in file[f"data/{step}/meshes"].items()}


def test_chimera_stores_what_parallel_hdf5_does(jitstager, launch):
    launch(["-o", "out", "--stagers", 3], 4, "chimera", 1)
    launch(["-o", "unused"], 4, "chimera", 1, ".")
    jitstager("export", "out", "--to", "openpmd", "-o", "all.h5")
    for path in ["out/chimera_000000.h5", "all.h5"]:
        assert tuple(check_file(path)) == (0, 0)
        ours = meshes(path)
        with h5py.File("0.h5") as theirs:
            assert sorted(ours) == sorted(theirs)
            for name, values in ours.items():
                np.testing.assert_array_equal(values, theirs[name])
    assert len(ours) == 80
    assert sum(values.nbytes for values in ours.values()) / 4 == pytest.approx(930e3, rel=0.01)


def test_gtc_restarts_bit_for_bit_on_other_ranks(launch):
    plane = ["--stream", "ions", "-f", PLANE]
    launch(["-o", "straight", *plane], 2, "gtc", 3, 10007)
    launch(["-o", "out", *plane], 3, "gtc", 1, 10007)
    launch(["-o", "out", "--append", "--stagers", 2], 5, "gtc", 2)
    expected = meshes("straight/restart_000002.h5", 2)["particles"]
    assert meshes("out/restart_000002.h5", 2)["particles"].tobytes() == expected.tobytes()
    near = np.minimum(expected[:, 3], 2 * np.pi - expected[:, 3]) < 0.05
    with h5py.File("out/ions_000002.h5") as file:
        np.testing.assert_array_equal(file["data/2/particles/ions/marker"], expected[near, 0])


def test_flash_leaves_its_guard_cells_out(launch):
    launch(["-o", "out"], 2, "flash", 1, 3)
    memory = np.arange(24 * 3 * 24**3).reshape(24, 3, 24, 24, 24)[..., 4:20, 4:20, 4:20]
    for stream, variables, kind in [("checkpoint", 24, "f8"), ("plot", 4, "f4")]:
        stored = meshes(f"out/{stream}_000000.h5")
        assert len(stored) == variables
        expected = np.concatenate([memory[3], memory[3]]).astype(kind)
        np.testing.assert_array_equal(stored["variable_3"], expected, strict=True)


def test_a_region_of_the_matrix_with_a_field_and_a_tag(jitstager, launch):
    Path("root.c").write_text("FIELD double root(record r) { return sqrt(r.matrix) + r.j; }")
    Path("run.toml").write_text("""
        cells = { matrix = "root.c" }
        region = { matrix = "3:, 5:60000:3" }
        tag-cells = "root"
    """)
    launch(["-o", "out", "--config", "run.toml", "--stagers", 2], 2, "matrix", 1, "rows", 20)
    matrix = np.arange(40 * 65536, dtype="i4").reshape(40, -1)[3:, 5:60000:3]
    root = np.sqrt(matrix) + np.arange(5, 60000, 3)
    series = opmd.Series("out/matrix_%06T.h5", opmd.Access.read_only)
    stored = series.iterations[0].meshes
    loaded = [stored[name][opmd.Mesh_Record_Component.SCALAR][:, :] for name in ["matrix", "root"]]
    series.flush()
    np.testing.assert_array_equal(loaded, [matrix, root])
    assert (stored["root"].grid_global_offset, stored["root"].grid_spacing) == ([3, 5], [1, 3])
    with h5py.File("out/matrix_000000.h5") as file:
        tag = file["jitstager/0/matrix/tags/meshes/root"]
        assert tag["mean"][()] == pytest.approx(root.mean(), rel=1e-12)
        np.testing.assert_array_equal(tag["counts"], np.histogram(root, tag["edges"][()])[0])
    assert "0 problems" in jitstager("verify", "out")


def test_strided_pieces_become_few_writes(jitstager, launch):
    launch(["-o", "out", "--stagers", 2], 2, "matrix", 1, "strided", 12)
    strips = np.arange(24 * 65536).reshape(2, 512, 24, 64)
    expected = strips.transpose(2, 1, 0, 3).reshape(24, -1)
    np.testing.assert_array_equal(meshes("out/matrix_000000.h5")["matrix"], expected)
    counts = json.loads(jitstager("report", "out", "--json"))["streams"][0]["compaction"]
    assert (counts["slabs"], counts["runs"], counts["writes"]) == (1024, 24 * 1024, 2)
