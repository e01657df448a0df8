"""The kinds of openPMD file that other codes write, and what such files do not say."""

import shutil
from pathlib import Path

import h5py
import jitstager as js
import MDAnalysis
import numpy as np
import pytest
from openpmd_viewer import OpenPMDTimeSeries
from runs import INPUTS, checked, warnings_of

EV_PER_C = 5.344285992678308e-28


def viewed(path: str | Path) -> dict[int, tuple[float, ...]]:
    """Each id's ux, uz and weight, as openPMD-viewer reads them."""
    series = OpenPMDTimeSeries(str(path), backend="h5py")
    ids, *rest = series.get_particle(["id", "ux", "uz", "w"], iteration=series.iterations[0])
    return dict(zip(ids.tolist(), zip(*rest, strict=True), strict=True))


@pytest.mark.parametrize("command", ["replay", "apply"])
def test_snippets_and_the_viewer_see_single_particles(jitstager, command):
    path = INPUTS / "macro_weighted.h5"
    fast = "momentum_z / (9.1093837015e-31 * 299792458) > 10"
    jitstager(command, path, "-e", fast, "-o", "fast")
    jitstager(command, path, "-f", "builtin:sample", "--set", "fraction=0.5", "-o", "half")
    given, fast, half = viewed(path), viewed("fast"), viewed("half")
    assert list(fast) == [3, 5, 7, 10, 12]
    assert [uz for _, uz, _ in fast.values()] == pytest.approx([20, 40, 12, 16, 30])
    assert 0 < len(half) < len(given)
    for number, (ux, uz, weight) in half.items():
        assert (ux, uz, weight / 2) == pytest.approx(given[number], rel=1e-14)


def test_any_record_and_any_power_may_be_macro_weighted(jitstager):
    shutil.copy(INPUTS / "macro_weighted.h5", "a.h5")
    with h5py.File("a.h5", "r+") as file:
        species = file["data/100/particles/electrons"]
        weights = species["weighting"][()]
        species["charge"].attrs["macroWeighted"] = np.uint32(1)
        species["area"] = (3 * weights**2).astype(np.float32)
        species["area"].attrs.update(macroWeighted=np.uint32(1), weightingPower=2.0)
    jitstager("apply", "a.h5", "-o", "out")
    (step,) = js.open("out")
    np.testing.assert_array_equal(step["weighting"], weights)
    np.testing.assert_array_equal(step["charge"], -1.602176634e-19 / weights)
    assert step["area"].tolist() == [3] * 12


@pytest.mark.parametrize("command", ["replay", "apply"])
def test_a_variable_based_series(jitstager, command):
    jitstager(command, INPUTS / "variable_based.h5", "-e", "x > 2.5e-6", "-o", "out")
    (step,) = js.open("out")
    assert (step.timestep, step["id"].tolist()) == (250, [4, 5, 6])
    np.testing.assert_allclose([*step["z"], step.time], [9e-6, 1.2e-5, 1.5e-5, 2.5e-15], rtol=1e-15)


@pytest.mark.parametrize("command", ["replay", "apply"])
def test_a_beamphysics_bunch(jitstager, command):
    jitstager(command, INPUTS / "beamphysics.h5", "-e", "momentum_z > 2.4e-21", "-o", "out")
    (step,) = js.open("out")
    assert (step.stream, step["id"].tolist()) == ("electron", [5, 6, 7, 8])
    assert step["momentum_z"].tolist() == [p * EV_PER_C for p in (5e6, 6e6, 7e6, 8e6)]
    assert (step.time, step.attributes) == (None, {})
    with h5py.File("out/electron_000000.h5") as file:
        momentum = file["data/0/particles/electron/momentum"]
        assert momentum.attrs["unitDimension"].tolist() == [1, 1, -1, 0, 0, 0, 0]


def test_beamphysics_with_iterations_offsets_and_no_group_for_its_species(jitstager):
    with h5py.File(INPUTS / "beamphysics.h5") as source, h5py.File("a.h5", "w") as file:
        file.attrs.update({**source.attrs, "basePath": "/screen/%T/", "particlesPath": "./"})
        for name in ("screen/00003", "screen/00012"):
            source.copy("particles/electron", file, name)
            for record, value, unit in [("momentumOffset/z", 1e9, EV_PER_C), ("timeOffset", 5, 1)]:
                file[name].create_group(record).attrs.update(value=value, shape=[8], unitSI=unit)
    jitstager("apply", "a.h5", "-o", "out")
    run = js.open("out", "electron")
    assert [step.timestep for step in run] == [3, 12]
    assert run[1]["momentum_z"][0] / EV_PER_C == pytest.approx(1.001e9)
    assert run[1]["time"][0] == 5
    assert not [name for name in run[1] if "Offset" in name]


def test_a_file_without_iterations_is_not_called_cut(jitstager):
    with h5py.File("a.h5", "w") as file:
        file.attrs["openPMD"] = "2.0.0"
    assert "has no iteration under its basePath" in jitstager("check", "--on", "a.h5", status=1)


def test_an_unknown_time_is_nan_in_every_output(jitstager):
    asks = ["-e", "id > 0 || step.time > 1"]
    assert "has no time" in warnings_of("replay", INPUTS / "untimed.dump", *asks, "-o", "out")
    jitstager("export", "out", "--to", "h5md", "-o", "a.h5md")
    jitstager("export", "out", "--to", "openpmd", "-o", "a.h5")
    for path in ("out/atoms_000001.h5", "a.h5"):
        with h5py.File(path) as file:
            assert np.isnan([file["data/1"].attrs[name] for name in ("time", "dt")]).all()
    trajectory = MDAnalysis.Universe.empty(js.open("out")[0].count).load_new("a.h5md").trajectory
    assert [frame.data["step"] for frame in trajectory] == [0, 500, 1000]
    assert np.isnan([frame.time for frame in trajectory]).all()


@pytest.mark.parametrize("command", ["replay", "apply"])
def test_the_bounds_of_a_missing_box_are_nan_and_a_warning_says_so(jitstager, command):
    near_the_end = ["-e", "z > step.hi[2] - 1e-5"]
    path = INPUTS / "variable_based.h5"
    assert "has no box" in warnings_of(command, path, *near_the_end, "-o", "out")
    assert js.open("out")[0].count == 0
    assert "has no box" in warnings_of("check", "--on", path, *near_the_end)


def test_what_needs_no_box_works_without_one(jitstager):
    inside = ["-f", "builtin:box", "--set", "xlo=2.5e-6", "--set", "xhi=1"]
    assert warnings_of("apply", INPUTS / "variable_based.h5", *inside, "-o", "out") == ""
    assert js.open("out")[0]["id"].tolist() == [4, 5, 6]
    jitstager("export", "out", "--to", "h5md", "-o", "a.h5md")
    assert MDAnalysis.Universe.empty(3).load_new("a.h5md").dimensions is None

    header = "ITEM: TIMESTEP\n0\nITEM: NUMBER OF ATOMS\n1\nITEM: ATOMS "
    Path("a.dump").write_text(header + "xu\n3\n")
    assert checked(jitstager, "a.dump", "-e", "x == 3")["records_out"] == 1
    Path("a.dump").write_text(header + "xs\n0.5\n")
    assert "scaled coordinates but no box" in warnings_of("check", "--on", "a.dump", "-e", "x > 0")
