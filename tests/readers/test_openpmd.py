"""Step files as other openPMD and HDF5 tools see them, and those tools' files as we do."""

import csv
import io
import json
import subprocess
import sys
from pathlib import Path

import h5py
import numpy as np
import openpmd_api as opmd
import pytest
from conftest import DUMPS
from openpmd_validator.check_h5 import check_file


def write_dump(columns):
    rows = np.column_stack(list(columns.values()))
    header = (
        f"ITEM: UNITS\nmetal\nITEM: TIMESTEP\n0\nITEM: NUMBER OF ATOMS\n{len(rows)}\n"
        f"ITEM: BOX BOUNDS pp pp pp\n0 9\n0 9\n0 9\nITEM: ATOMS {' '.join(columns)}"
    )
    np.savetxt("a.dump", rows, fmt="%.17g", header=header, comments="")


@pytest.mark.parametrize(
    "sample, options",
    [
        ("lmp_thresh_empty.dump", []),
        ("lmp_triclinic_allcoords.dump", ["--compress", "deflate"]),
        ("triclinic_bounds.dump", []),
        ("time_units.dump", ["--fields", "id"]),
        ("species_absent_first.h5", []),
    ],
)
def test_output_is_valid_and_opens_in_openpmd_api(jitstager, sample, options):
    jitstager("replay", DUMPS / sample, "--taps", 2, "-o", "out", *options)
    jitstager("export", "out", "--to", "openpmd", "-o", "all.h5")
    for path in [*Path("out").glob("*.h5"), "all.h5"]:
        assert tuple(check_file(str(path))) == (0, 0)
    steps = json.loads(jitstager("ls", "out", "--json"))["steps"]
    for name in [f"out/{steps[0]['stream']}_%06T.h5", "all.h5"]:
        series = opmd.Series(name, opmd.Access.read_only)
        for step in steps:
            species = series.iterations[step["step"]].particles[step["stream"]]
            assert species["position"]["x"].shape == [step["records_out"]]


def test_values_units_source_and_checksums(jitstager):
    random = np.random.default_rng(1)
    x, stress = random.uniform(0, 9, (2, 1000))
    write_dump({"id": np.arange(1000), "x": x, "c_stress[1]": stress})
    jitstager("replay", "a.dump", "-e", "c_stress[1] > 4", "--taps", 3, "--stagers", 2, "-o", "out")

    series = opmd.Series("out/atoms_%06T.h5", opmd.Access.read_only)
    position = series.iterations[0].particles["atoms"]["position"]["x"]
    values = position.load_chunk()
    series.flush()
    assert np.array_equal(values, x[stress > 4])
    assert position.unit_SI == 1e-10

    with h5py.File("out/atoms_000000.h5") as file:
        assert file["jitstager/0/atoms/source"][()] == b"c_stress[1] > 4"
        column = file["data/0/particles/atoms/c_stress_1"]
        assert column.attrs["column"] == b"c_stress[1]"
        checksum = 0  # As docs/formats.md defines it.
        for word in column[()].view(np.uint64).tolist():
            checksum = (checksum * 0x9E3779B97F4A7C15 + (word ^ word >> 32) + 1) % 2**64
        assert column.attrs["checksum"] == checksum


def test_compression_is_lossless_and_precision_holds(jitstager):
    x = np.random.default_rng(2).normal(0, 100, 100_000)
    x[:3] = np.nan, np.inf, 1e308
    write_dump({"x": x, "y": x})
    options = ["replay", "a.dump", "--taps", 3, "--stagers", 2]
    jitstager(*options, "--precision", "x=1e-3", "-o", "deflate")
    with h5py.File("deflate/atoms_000000.h5") as file:
        position = file["data/0/particles/atoms/position"]
        assert position["y"].compression == "gzip"
        assert np.array_equal(position["y"], x, equal_nan=True)
        np.testing.assert_allclose(position["x"], x, rtol=0, atol=1e-3)
        assert position["x"].attrs["precision"] == 1e-3
        assert position["x"].id.get_storage_size() < position["y"].id.get_storage_size() / 2

    # In another process, so that the plugin cannot help the test above.
    jitstager(*options, "--compress", "zstd", "-o", "zstd")
    read = (
        "import h5py, hdf5plugin, numpy;"
        "numpy.save('y', h5py.File('zstd/atoms_000000.h5')['data/0/particles/atoms/position/y'])"
    )
    subprocess.run([sys.executable, "-c", read], check=True)
    assert np.array_equal(np.load("y.npy"), x, equal_nan=True)


@pytest.mark.parametrize("name", ["warpx_%T.h5", "warpx.h5"])
def test_series_written_by_openpmd_api(jitstager, name):
    series = opmd.Series(name, opmd.Access.create)
    first_id = 2**63 + 1
    for number, present in [(0, ["electrons"]), (20, ["electrons", "H+ ions"]), (100, ["H+ ions"])]:
        for species_name in present:
            species = series.iterations[number].particles[species_name]
            for component, values, unit in [
                (species["position"]["z"], np.array([1, 2], np.float32), 0.5),
                (species["momentum"]["x"], np.array([-1.0, 1.0]), 4.0),
                (species["id"], np.array([first_id, first_id + 1], np.uint64), 1.0),
            ]:
                component.reset_dataset(opmd.Dataset(values.dtype, [2]))
                component.unit_SI = unit
                component.store_chunk(values)
            for component, value in [(species["positionOffset"]["z"], 3.0), (species["mass"], 7.0)]:
                component.reset_dataset(opmd.Dataset(np.dtype(float), [2]))
                component.make_constant(value)
                component.unit_SI = 10.0
            series.flush()
    series.close()

    jitstager("replay", name, "-e", "momentum_x > 0 && z == position_z", "-o", "out")
    for stream, timesteps in [("electrons", ["0", "20"]), ("H__ions", ["20", "100"])]:
        text = jitstager("export", "out", "--to", "csv", "--stream", stream)
        rows = list(csv.DictReader(io.StringIO(text)))
        assert [row["timestep"] for row in rows] == timesteps
        for row in rows:
            assert [row[key] for key in ("z", "momentum_x", "mass")] == ["31", "4", "70"]
            assert int(row["id"]) == first_id + 1


@pytest.mark.parametrize("options", [[], ["--part-dir", "100%d", "--compress", "deflate"]])
def test_virtual_datasets_present_the_parts(jitstager, melt, options):
    dump, frames = melt
    parted = ["--layout", "per-stager", "--taps", 3, "--stagers", 3]
    jitstager("replay", dump, "--steps", 2, *parted, *options, "-o", "run")
    Path("run").rename("moved")
    assert tuple(check_file("moved/atoms_000000.h5")) == (0, 0)
    series = opmd.Series("moved/atoms_%06T.h5", opmd.Access.read_only)
    x = series.iterations[0].particles["atoms"]["position"]["x"][:]
    series.flush()
    np.testing.assert_array_equal(x, frames[2]["x"])
    with h5py.File("moved/atoms_000000.h5") as file:
        assert len(file["data/0/particles/atoms/id"].virtual_sources()) == 3
        np.testing.assert_array_equal(file["data/0/particles/atoms/id"], frames[2]["id"])
