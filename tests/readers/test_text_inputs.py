"""YAML dumps, XYZ files and SPARTA's dumps, against ASE and the same run's plain dump."""

import gzip
from pathlib import Path

import ase.io
import jitstager as js
import numpy as np
import pytest
from runs import INPUTS, checked, warnings_of

YAML = (INPUTS / "copper.yaml").read_text()
XYZ = (INPUTS / "copper.extxyz").read_text()


@pytest.mark.parametrize("command", ["replay", "apply"])
def test_a_yaml_dump_gives_what_the_same_runs_text_dump_does(jitstager, command):
    jitstager(command, INPUTS / "copper.yaml", "-e", "vx > 0", "-o", "yaml")
    jitstager(command, INPUTS / "copper.dump", "-e", "vx > 0", "-o", "text")
    ids = [step["id"].tolist() for step in js.open("yaml")]
    assert ids == [[2, 3, 5], [2, 3, 4, 5, 8], [1, 4, 7, 8]]
    assert jitstager("export", "yaml", "--to", "lammps") == jitstager(
        "export", "text", "--to", "lammps"
    )


def test_yaml_with_a_tilt_thermo_labels_and_an_empty_frame(jitstager):
    frame = (
        "---\ncreator: LAMMPS\ntimestep: {}\nnatoms: {}\nboundary: [ p, p, p, p, f, s, ]\n"
        "thermo:\n  - keywords: [ Step, Temp, 'c_m[1]', ]\n  - data: [ 5, 300.5, -2, ]\n"
        "box:\n  - [ -2, 13 ]\n  - [ 0, 11 ]\n  - [ 0, 10 ]\n  - [ -2, 3, 1 ]\n"
        "keywords: [ id, type, xs, ys, zs, 'c_s[1]',  ]\ndata:\n{}...\n"
    )
    row = "  - [ 9007199254740993 , Cu , 0.5 , 0.5 , 0.5 , -inf, ]\n"
    Path("a.yaml").write_text(frame.format(5, 1, row) + frame.format(6, 0, ""))
    jitstager("replay", "a.yaml", "-e", "step.attr.Temp > 300", "-o", "out")
    full, empty = js.open("out")
    assert {name: values[0] for name, values in full.items()} == {
        **{"id": 9007199254740993, "type": "Cu", "xs": 0.5, "ys": 0.5, "zs": 0.5},
        **{"c_s[1]": -np.inf, "x": 5.5, "y": 5.5, "z": 5},
    }
    assert full.box["cell"] == [[10, 0, 0], [-2, 10, 0], [3, 1, 10]]
    assert (full.box["boundary"], full.time) == ("pp pp fs", None)
    assert full.attributes == {"Step": 5, "Temp": 300.5, "c_m_1": -2}
    assert (empty.timestep, empty.count, list(empty)) == (6, 0, list(full))


def test_yaml_that_another_program_has_rewritten(jitstager):
    Path("a.yaml").write_text(
        "boundary: [p, p, p, p, p, p]\nbox: [[0, 1], [0, 1], [0, 1]]\n"
        "data:\n- - 1\n  - .nan\n- - 2\n  - 0.5\nkeywords:\n- id\n- x\nnatoms: 2\ntimestep: 7\n"
    )
    _, x = checked(jitstager, "a.yaml")["columns"]
    assert (x["name"], x["max"], x["nan"]) == ("x", 0.5, 1)


@pytest.mark.parametrize("command", ["replay", "apply"])
def test_extended_xyz_from_lammps_gives_what_ase_reads(jitstager, command):
    jitstager(command, INPUTS / "copper.extxyz", "-e", "x > 2", "-o", "out")
    run = js.open("out")
    assert [(step.timestep, step.time) for step in run] == [(0, 0), (10, 0.02), (20, 0.04)]
    for step, atoms in zip(run, ase.io.read(INPUTS / "copper.extxyz", ":"), strict=True):
        assert step["element"].tolist() == ["Cu"] * 4
        for prefix, theirs in [("", atoms.positions), ("v", atoms.arrays["vel"])]:
            ours = np.column_stack([step[prefix + axis] for axis in "xyz"])
            np.testing.assert_array_equal(ours, theirs[4:])
        np.testing.assert_array_equal(step["fy"], atoms.get_forces()[4:, 1])
        assert (step.box["cell"], step.box["boundary"]) == (atoms.cell.tolist(), "pp pp pp")
        assert step.attributes.get("Temperature") == atoms.info.get("Temperature")


def test_extended_xyz_from_ase_with_every_type_in_a_file_for_each_frame(jitstager):
    cell = [[0, 2, 2], [2, 0, 2], [2, 2, 0]]
    atoms = ase.Atoms("HO", [[0, 0, 0], [1, 1.5, 1]], cell=cell, pbc=[True, False, True])
    atoms.arrays |= {"fixed": np.array([True, False]), "grain": np.array([2**60 + 1, 2])}
    atoms.arrays["dipole"] = np.arange(6.0).reshape(2, 3)
    atoms.info = {"note": 'a "quoted" = text', "energy": -1.5, "seed": 2**60 + 1}
    for name in ("a1.xyz", "a2.xyz"):
        ase.io.write(name, atoms)
    jitstager("replay", "a*.xyz", "-e", "fixed", "-o", "out")
    first, second = js.open("out")
    assert (first.timestep, second.timestep, second.time) == (0, 1, None)
    assert (first["grain"].tolist(), first["dipole[3]"].tolist()) == ([2**60 + 1], [2])
    assert (first.box["cell"], first.box["boundary"]) == (cell, "pp ff pp")
    assert first.attributes == atoms.info | {"seed": str(2**60 + 1)}


def test_plain_xyz_whatever_its_comment(jitstager):
    comments = ["", "# it's water", "Atoms. Timestep: 40 Time: 0.5", " i = 3, time = 1.5, E = -2"]
    Path("a.xyz").write_text("".join(f"1\n{comment}\nO 1 2 3\n" for comment in comments))
    jitstager("replay", "a.xyz", "-o", "out")
    run = js.open("out")
    assert [(step.timestep, step.time) for step in run] == [
        (0, None),
        (1, None),
        (40, 0.5),
        (3, 1.5),
    ]
    assert (run[3].attributes, run[3].box, run[3]["z"][0]) == ({"E": -2, "i": 3}, None, 3)
    Path("b.xyz").write_text("1\n\nO 1 2 3 -0.8\n")
    assert "name them with --columns" in jitstager("check", "--on", "b.xyz", status=1)
    assert checked(jitstager, "b.xyz", "--columns", "element,x,y,z,q")["columns"][4]["min"] == -0.8


@pytest.mark.parametrize("command", ["replay", "apply"])
def test_a_sparta_dump(jitstager, command):
    jitstager(command, INPUTS / "sparta.dump", "-e", "vx > 300", "-o", "out")
    run = js.open("out")
    assert [(step.timestep, step.count) for step in run] == [(0, 0), (100, 4), (200, 3)]
    assert run[1].box["boundary"] == "ff ff pp"


@pytest.mark.parametrize("text", [YAML, XYZ], ids=["yaml", "xyz"])
def test_the_way_a_file_is_saved_makes_no_difference(jitstager, text):
    Path("clean").write_text(text)
    Path("windows").write_bytes(b"\xef\xbb\xbf\r\n" + text.replace("\n", "\r\n").encode())
    Path("packed").write_bytes(gzip.compress(text.replace("\n", "\r").encode()))
    clean = checked(jitstager, "clean")
    assert (clean["steps"], clean["records_in"]) == (3, 24)
    assert checked(jitstager, "windows") == checked(jitstager, "packed") == clean


@pytest.mark.parametrize("text, start", [(YAML, "---"), (XYZ, "8\nTimestep")], ids=["yaml", "xyz"])
def test_a_cut_anywhere_in_the_last_frame_costs_only_that(jitstager, text, start):
    for end in range(text.rindex(start) + 3, len(text) - 30, 47):
        Path("cut").write_text(text[:end])
        assert "is incomplete and is left out" in warnings_of("check", "--on", "cut")
        assert checked(jitstager, "cut")["steps"] == 2


@pytest.mark.parametrize(
    "text, old, new, message",
    [
        (YAML, "1.84464", "1,84464", "line 37: 8 fields expected, 9 found"),
        (YAML, "1.84464", "high", "line 37: 'high' is not a number"),
        (YAML, "1.84464", "{", "line 37: a single value expected"),
        (YAML, "time: 0.02", "time: a: b", "line 27: this is not valid YAML"),
        (YAML, "vz,  ]\ndata:\n  - [ 1", "typelabel ]\ndata:\n  - [ ,", "left typelabel empty"),
        (YAML, "natoms: 8", "natoms: 9", "line 6: timestep 0 has 8 rows, but its header says 9"),
        (YAML, "timestep: 0\n", "", "line 1: the YAML document has no 'timestep'"),
        (XYZ, "1.84464", "high", "line 14: 'high' is not a number"),
        (XYZ, "8\nTimestep=0", "9\nTimestep=0", "line 11: timestep 0 has 8 rows"),
        (XYZ, "8\nTimestep=0", "7\nTimestep=0", "line 10: the count of atoms expected"),
        (XYZ, "7.2 0 0", "7,2 0 0", "line 2: 9 numbers expected for Lattice"),
        (XYZ, "pos:R:3", "pos:R", "line 2: Properties must list NAME:TYPE:COUNT"),
        (XYZ, "T T T", "T T", "line 2: three of T and F expected for pbc"),
    ],
    ids=lambda value: value[:12],
)
def test_a_mistake_is_named_with_its_line(jitstager, text, old, new, message):
    Path("bad").write_text(text.replace(old, new, 1))
    assert message in jitstager("check", "--on", "bad", status=1)
