"""Meshes from Python's tap, through snippets, regions, coarsening, compression and subscribers."""

import itertools
from pathlib import Path

import h5py
import hdf5plugin  # noqa: F401
import jitstager as package
import numpy as np
import openpmd_api
import pytest
from conftest import BUILD
from jitstager import Column, Mesh, Slab

SHAPE = (37, 70, 90)  # Over a megabyte, so that it has several chunks.
FIELDS = dict(zip(("E_x", "E_y"), np.random.default_rng(3).normal(size=(2, *SHAPE)), strict=True))
MESH = Mesh((1.0, -2.0, 0.5), (0.5, 0.25, 2.0), ("z", "y", "x"), dimension=(1, 1, -3, -1))
MESHES = {
    "E_x": MESH._replace(record="E/x", position=(0, 0, 0.5), unit_si=1e9),
    "E_y": MESH._replace(record="E/y", position=(0, 0.5, 0), unit_si=1e9),
}


def write(out, ranks=1, steps=1, **options):
    """Each rank gives two tiles of each component, which cut across blocks and chunks."""
    edges = np.linspace(0, SHAPE[1], 2 * ranks + 1).astype(int)
    with package.launch(out, **options):
        taps = [package.Tap("fields", rank, ranks) for rank in range(ranks)]
        for timestep, (rank, tap) in itertools.product(range(steps), enumerate(taps)):
            arrays = {
                name: [
                    Slab(cells[:, first:end], SHAPE, (0, first, 0))
                    for first, end in itertools.pairwise(edges[2 * rank : 2 * rank + 3])
                ]
                for name, cells in FIELDS.items()
            }
            tap.put(10 * timestep, time=1.0, units="si", arrays=arrays, meshes=MESHES)
        for tap in taps:
            tap.close()
    return package.open(out)


def block_means(cells, size):
    for axis in range(cells.ndim):
        starts = np.arange(0, cells.shape[axis], size)
        counts = np.diff([*starts, cells.shape[axis]])
        cells = np.moveaxis(
            np.moveaxis(np.add.reduceat(cells, starts, axis), axis, -1) / counts, -1, axis
        )
    return cells


@pytest.mark.parametrize("compress", ["none", "deflate", "zstd"])
def test_a_mesh_keeps_its_description(jitstager, compress):
    (step,) = write("out", ranks=3, stagers=2, compress=compress, tag_cells="E_x")
    np.testing.assert_array_equal(step.array("E_y"), FIELDS["E_y"])
    assert step.meshes["E_y"].position == [0, 0.5, 0]
    jitstager("verify", "out")
    jitstager("export", "out", "--to", "openpmd", "-o", "all.h5", "--compress", compress)
    for path in ("out/fields_000000.h5", "out/openpmd/openpmd_000000.h5", "all.h5"):
        with h5py.File(path) as file:
            np.testing.assert_array_equal(file["data/0/meshes/E/x"], FIELDS["E_x"])
            assert (file["data/0/meshes/E/x"].chunks is None) == (compress == "none")
    series = openpmd_api.Series("out/openpmd/openpmd_%T.h5", openpmd_api.Access.read_only)
    field = series.iterations[0].meshes["E"]
    assert (field.axis_labels, field.grid_spacing) == (["z", "y", "x"], [0.5, 0.25, 2])
    assert (field["x"].position, field["x"].unit_SI) == ([0, 0, 0.5], 1e9)
    assert field.unit_dimension == [1, 1, -3, -1, 0, 0, 0]


@pytest.mark.parametrize("late", ["send", "wait"])
def test_a_cell_sees_its_position_and_the_other_components(jitstager, late):
    Path("both.c").write_text("FIELD double mixed(record r) { return r.E_x * r.E_y + r.x; }")
    Path("own.c").write_text("FIELD double E_y(record r) { return r.value + r.y * r.z; }")
    cells = ["E_x=both.c", "E_y=own.c"]
    (step,) = write("out", ranks=2, cells=cells, region="x=hi-20:", when_late=late)
    k, j, i = np.indices(SHAPE)
    mixed = FIELDS["E_x"] * FIELDS["E_y"] + (0.5 + (i + 0.5) * 2)
    np.testing.assert_array_equal(step.array("mixed"), mixed[..., 80:])
    shifted = FIELDS["E_y"] + (-2 + (j + 0.5) * 0.25) * (1 + k * 0.5)
    np.testing.assert_array_equal(step.array("E_y"), shifted[..., 80:])
    assert step.meshes["E_x"].origin == [1, -2, 160.5]


def test_a_region_follows_parameters_and_swaps(jitstager):
    Path("drift.c").write_text(
        "PARAM double at = 2; STEER void f(void) { at += global_max(E_x) > 0; }"
    )
    run = write("out", ranks=2, steps=3, snippet="drift.c", region=["z=at:at+1", "y=:lo+1"])
    for step, first in zip(run, (2, 4, 6), strict=True):
        np.testing.assert_array_equal(step.array("E_y"), FIELDS["E_y"][first : first + 2, :4])
        assert step.provenance["features"] == {"global_max(E_x)": FIELDS["E_x"].max()}
    with package.launch("live", coarsen=2), package.Tap("fields") as tap:
        tap.put(0, arrays=FIELDS, meshes=MESHES)
        tap.flush()
        with pytest.raises(package.UsageError, match="those of 'E_x' are z, y, x"):
            package.swap("live", region="r=0:1.5")
        jitstager(
            "swap", "live", "--region", "z=100.0:200", "--region", "E_x=z=:2.0", "--coarsen", "none"
        )
        tap.put(1, arrays=FIELDS, meshes=MESHES)
    shapes = [{a["name"]: a["shape"] for a in s.provenance["arrays"]} for s in package.open("live")]
    assert shapes == [{"E_x": [19, 35, 45], "E_y": [19, 35, 45]}, {"E_x": [2, 70, 90]}]


def test_block_means_do_not_depend_on_the_ranks(jitstager):
    (alone,) = write("alone", coarsen=4)
    (shared,) = write("shared", ranks=5, stagers=3, coarsen=4)
    np.testing.assert_array_equal(shared.array("E_x"), alone.array("E_x"))
    np.testing.assert_allclose(alone.array("E_x"), block_means(FIELDS["E_x"], 4), atol=1e-14)
    mesh = alone.meshes["E_x"]
    first = np.add(mesh.origin, np.multiply(mesh.position, mesh.spacing))
    assert first.tolist() == [1 + 1.5 * 0.5, -2 + 1.5 * 0.25, 0.5 + 2 * 2]


def test_precision_holds_for_every_component_of_a_record(jitstager):
    (step,) = write("out", ranks=2, precision="E=0.01")
    for name, cells in FIELDS.items():
        assert 0.005 < abs(step.array(name) - cells).max() <= 0.01
    assert Path("out/fields_000000.h5").stat().st_size < FIELDS["E_x"].nbytes


@pytest.mark.parametrize("stores", [True, False])
def test_meshes_reach_subscribers_and_chains(jitstager, cluster, stores):
    with package.launch("out", stagers=2, no_store=not stores):
        taps = [package.Tap("fields", rank, 2) for rank in range(2)]
        for rank, tap in enumerate(taps):
            rows = slice(20 * rank, 20 + 20 * rank)
            arrays = {
                name: Slab(cells[rows], SHAPE, (rows.start, 0, 0)) for name, cells in FIELDS.items()
            }
            tap.put(7, arrays=arrays, meshes=MESHES)
        step = next(package.subscribe("out", arrays=["E_y"], stream="fields", timeout=100))
        assert list(step.slabs) == ["E_y"]
        np.testing.assert_array_equal(step.array("E_y"), FIELDS["E_y"])
        lines = jitstager("subscribe", "out", "--array", "E_x", "--steps", 0).splitlines()
        assert lines[:2] == ["step,timestep,i,j,k,E_x", f"0,7,0,0,0,{FIELDS['E_x'][0, 0, 0]}"]
        command = [
            BUILD / "bin/jitstager",
            "stage",
            "--from",
            "out",
            "--coarsen",
            "2",
            "-o",
            "branch",
        ]
        branch = cluster.start("mpiexec", "-n", 2, *command)
        coarse = next(package.subscribe("branch", arrays=True, timeout=100))
        for tap in taps:
            tap.close()
    assert branch.finish() == 0, branch.log()
    np.testing.assert_allclose(coarse.array("E_x"), block_means(FIELDS["E_x"], 2), atol=1e-14)
    assert coarse.meshes["E_x"].record == "E/x"


@pytest.mark.parametrize("placement", ["tap", "stager"])
def test_tiles_are_scaled_and_named_wherever_the_operator_runs(jitstager, placement):
    speeds = np.random.default_rng(1).normal(size=1000)
    speeds[5] = -np.nan
    tiles = [{"p": speeds[:300], "mass": 3.0}, {"p": speeds[300:300]}, {"p": speeds[300:]}]
    columns = {"p": Column("momentum/x", (1, 1, -1), unit_si=2.0, scale=0.3)}
    launch = package.launch("out", "!(p < 0)", placement=placement, when_late="wait")
    with launch, package.Tap("beam") as tap:
        tap.put(0, tiles=tiles, columns=columns)
    with h5py.File("out/beam_000000.h5") as file:
        stored = file["data/0/particles/beam/momentum/x"]
        expected = np.where(np.isnan(speeds), np.nan, speeds * 0.3)[~(speeds < 0)]
        assert stored[()].tobytes() == expected.tobytes()
        assert stored.attrs["unitSI"] == 2
    with pytest.raises(package.UsageError, match="lacks the column 'p'"):
        package.Tap("outside").put(0, tiles=[tiles[0], {"mass": 1.0}])


@pytest.mark.parametrize(
    "option", ["--region=z=1e-6", "--region=z=2*a:b", "--coarsen=0", "--coarsen=a=x"]
)
def test_a_wrong_region_or_coarsening_is_refused(jitstager, option):
    assert option[2:8] in jitstager("run", option, "-o", "out", "--", "true", status=2)
