"""Transforms against numpy, LAMMPS and the openPMD validator."""

import json
import math
import re
import subprocess
from pathlib import Path

import h5py
import numpy as np
import pytest
from conftest import BUILD
from dumps import MELT, read_dump, read_run, write_dump
from openpmd_validator.check_h5 import check_file

RUN_SIZES = [["--taps", 1], ["--taps", 5, "--stagers", 3], ["--taps", 2, "--transport", "file"]]

# pair/local lists the pairs within the force's cutoff, which is 2.5.
NEIGHBOURS = """
compute near all coord/atom cutoff 1.3
compute within all coord/atom cutoff 2.5
compute ids all property/local patom1 patom2
compute dist all pair/local dist
dump 2 all custom 30 coord.dump id type x y z c_near c_within
dump 3 all local 30 pairs.dump c_ids[1] c_ids[2] c_dist
dump_modify 2 format float %.17g
dump_modify 3 format float %.17g
run 60
"""


@pytest.fixture(scope="session")
def neighbours(tmp_path_factory):
    directory = tmp_path_factory.mktemp("neighbours")
    (directory / "in.pairs").write_text(MELT[: MELT.index("dump 1")] + NEIGHBOURS)
    command = ["lmp", "-in", "in.pairs", "-log", "none", "-screen", "none"]
    subprocess.run(command, cwd=directory, check=True, timeout=120)
    return directory / "coord.dump", read_dump(directory / "pairs.dump")


def as_pairs(first, second, distance):
    low, high = np.minimum(first, second), np.maximum(first, second)
    return np.column_stack([low, high, distance])[np.lexsort([high, low])]


@pytest.mark.parametrize("sizes", RUN_SIZES)
def test_bonds_are_those_of_lammps(jitstager, neighbours, sizes):
    dump, frames = neighbours
    jitstager("replay", dump, "--bonds", "1.3,2.5", "--sort-by", "id", "-o", "out", *sizes)
    for atoms, bonds, pairs in zip(read_run("out"), read_run("out", "bonds"), frames, strict=True):
        np.testing.assert_array_equal(atoms["coordination"], atoms["c_within"] - atoms["c_near"])
        expected = as_pairs(pairs["c_ids[1]"], pairs["c_ids[2]"], pairs["c_dist"])
        found = as_pairs(bonds["id1"], bonds["id2"], bonds["distance"])
        np.testing.assert_allclose(found, expected[expected[:, 2] >= 1.3], rtol=1e-12)
    assert tuple(check_file("out/bonds_000001.h5")) == (0, 0)
    assert "0 problems" in jitstager("verify", "out")


@pytest.mark.parametrize("sizes", RUN_SIZES[:2])
def test_pair_chooses_among_the_bonds(jitstager, neighbours, sizes):
    Path("pair.c").write_text("""
        PARAM double longest = 9;
        FILTER bool all(record r) { return r.c_near >= 0; }
        PAIR bool unlike(record a, record b, double d) { return a.type != b.type && d < longest; }
    """)
    dump, frames = neighbours
    options = ["-f", "pair.c", "--set", "longest=1.2", "--fields", "id,type,x,y,z"]
    jitstager("replay", dump, "--bonds", "0,1.5", *options, "-o", "out", *sizes)
    atoms, bonds, pairs = read_run("out")[2], read_run("out", "bonds")[2], frames[2]
    types = dict(zip(atoms["id"], atoms["type"], strict=True))
    expected = as_pairs(pairs["c_ids[1]"], pairs["c_ids[2]"], pairs["c_dist"])
    expected = np.array([p for p in expected if types[p[0]] != types[p[1]] and p[2] < 1.2])
    np.testing.assert_allclose(as_pairs(bonds["id1"], bonds["id2"], bonds["distance"]), expected)
    assert (bonds["type1"] != bonds["type2"]).all()
    assert atoms["coordination"].sum() == 2 * len(expected)


def test_bins_are_numpys(jitstager, melt):
    dump, frames = melt
    Path("run.toml").write_text("""
        [stream.atoms]
        histogram = ["c_pe=20", "x=0:10:7,vx=5"]
        binned-mean = "c_pe,x=0:10:7,vx=5"
    """)
    jitstager("replay", dump, "--config", "run.toml", "-o", "out", *RUN_SIZES[1])
    for step, frame in zip(read_run("out"), frames, strict=True):
        counts, edges = np.histogram(frame["c_pe"], 20)
        np.testing.assert_array_equal(step["binned/c_pe/counts"], counts)
        np.testing.assert_array_equal(step["binned/c_pe/edges_0"], edges)
        ranges = [(0, 10), (frame["vx"].min(), frame["vx"].max())]
        counts, xs, vs = np.histogram2d(frame["x"], frame["vx"], [7, 5], ranges)
        np.testing.assert_array_equal(step["binned/x_vx/counts"], counts)
        assert step["binned/x_vx/outside"] == len(frame["x"]) - counts.sum()
        sums = np.histogram2d(frame["x"], frame["vx"], [xs, vs], weights=frame["c_pe"])[0]
        with np.errstate(invalid="ignore"):
            np.testing.assert_allclose(step["binned/x_vx/mean_c_pe"], sums / counts, rtol=1e-12)


def test_slabs_hold_their_records_and_the_overlap(jitstager, melt):
    dump, frames = melt
    options = ["--partition", "z=4", "--overlap", 0.9, "--sort-by=-c_pe,id"]
    jitstager("replay", dump, *options, "--steps", 5, "-o", "out", *RUN_SIZES[1])
    step, frame = read_run("out")[0], frames[5]
    height = frame["cell"][2, 2]
    order = np.lexsort([frame["id"], -frame["c_pe"]])
    for piece in range(4):
        away = abs((frame["z"] - (piece + 0.5) * height / 4 + height / 2) % height - height / 2)
        inside = order[away[order] < height / 8 + 0.9]
        rows = slice(*step["pieces/row_offsets"][piece : piece + 2])
        np.testing.assert_array_equal(step["id"][rows], frame["id"][inside])
        np.testing.assert_array_equal(step["ghost"][rows], away[inside] > height / 8)
    with h5py.File("out/atoms_000000.h5") as file:
        patches = file["data/0/particles/atoms/particlePatches"]
        # The last piece repeats records from across the periodic border.
        np.testing.assert_allclose(patches["offset/z"][:3], np.arange(3) * height / 4 - 0.9)
        z = file["data/0/particles/atoms/position/z"][:]
        for key, piece in enumerate(np.split(z, step["pieces/row_offsets"][1:-1].astype(int))):
            assert patches["offset/z"][key] <= piece.min()
            assert piece.max() <= patches["offset/z"][key] + patches["extent/z"][key]
        np.testing.assert_array_equal(patches["numParticles"], np.diff(step["pieces/row_offsets"]))
    assert tuple(check_file("out/atoms_000000.h5")) == (0, 0)


@pytest.mark.parametrize("compression", ["none", "zstd"])
def test_where_skips_only_what_cannot_match(jitstager, compression):
    random = np.random.default_rng(5)
    count = 100_000
    frame = {"id": np.arange(count), "x": random.random(count), "c_a[1]": random.random(count)}
    x, a = frame["x"], frame["c_a[1]"]
    x[:3] = math.nan, math.inf, -math.inf
    # Every block spans the middle, which only the bitmaps show to be nearly empty.
    a[:] = np.where(a < 0.5, 0, 10)
    a[77] = 5
    write_dump("in.dump", [frame])
    options = ["--sort-by", "x", "--index", "x,c_a[1]", "--compress", compression]
    jitstager("replay", "in.dump", *options, "-o", "out", *RUN_SIZES[1])
    queries = [
        ("x > 0.3 && x < 0.31", (x > 0.3) & (x < 0.31), 0.9),
        ("0.99 <= x || x < 1.0 / 100", (x >= 0.99) | (x < 0.01), 0.85),
        ("c_a[1] == 5 && id % 7 == 0", a == 5, 0.95),
        ("x > 1e300", x > 1e300, 0.95),
        ("!(x < 0.999)", ~(x < 0.999), 0),
        ("x < 0.01 || id == 9", (x < 0.01) | (frame["id"] == 9), 0),
    ]
    for where, chosen, least in queries:
        command = [BUILD / "bin" / "jitstager", "export", "out", "--to", "csv", "--where", where]
        result = subprocess.run(command, capture_output=True, text=True, check=True)
        ids = [int(line.split(",")[2]) for line in result.stdout.splitlines()[1:]]
        assert sorted(ids) == frame["id"][chosen].tolist(), where
        assert int(re.search(r"skipped (\d+) of", result.stderr)[1]) >= least * count, where
    jitstager("export", "out", "--to", "openpmd", "--where", "x < 0.01", "-o", "some.h5")
    checked = json.loads(jitstager("check", "--on", "some.h5", "--json"))
    assert checked["streams"][0]["records_in"] == (x < 0.01).sum()
