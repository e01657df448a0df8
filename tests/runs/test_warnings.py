"""A launch that would not do what its user expects says so."""

import re
from pathlib import Path

import numpy as np
import pytest
from conftest import needs_debians_lammps

MELT = """units lj
lattice fcc 0.8442
region box block 0 8 0 8 0 8
create_box 1 box
create_atoms 1 box
mass 1 1
velocity all create 3 87287
pair_style lj/cut 2.5
pair_coeff 1 1 1 1
fix 1 all nve
reset_timestep ${start}
run 20
"""


def lammps(cluster, *options, start=0):
    Path("in.melt").write_text(MELT)
    script = ("-in", "in.melt", "-var", "start", start, "-screen", "none", "-log", "none")
    said = cluster.run("lammps", "-o", "out", *options, "--", *script)
    return re.sub(r"^jitstager: tapping LAMMPS .*\n", "", said)


TAP = ("--every", 10, "--compute", "pe all pe/atom", "--tap", "id,x,y,z,c_pe")


def test_lammps_append_remembers_the_tap_as_it_does_the_operator(cluster):
    lammps(cluster, *TAP, "-e", "id <= 3")
    assert lammps(cluster, "--append", start=30) == ""
    lammps(cluster, "--append", "--tap", "id,c_pe", start=60)
    steps = cluster.listing()["steps"]
    assert [(step["timestep"], step["records_out"]) for step in steps] == [
        (t, 3) for t in range(0, 90, 10)
    ]
    for chosen, columns in (("3", "id,x,y,z,c_pe"), ("6", "id,c_pe")):
        table = cluster.run("export", "out", "--to", "csv", "--steps", chosen)
        assert table.startswith(f"step,timestep,{columns}\n")


@needs_debians_lammps
def test_a_launch_that_adds_no_step_says_so(cluster):
    cluster.run("run", "-o", "out", "--", cluster.simulation)
    said = lammps(cluster, "--append")
    assert "there is no --every" in said and "no step was stored by this launch" in said


def test_a_melting_crystals_top_percent_is_warned_of_unless_it_is_the_steps_own(cluster):
    top = ("-e", "c_pe > global_quantile(c_pe, 0.99)", "--overwrite")
    assert "far more or fewer records than its quantile implies" in lammps(cluster, *TAP, *top)
    assert max(step["records_out"] for step in cluster.listing()["steps"]) > 1000
    assert lammps(cluster, *TAP, *top, "--features", "same-step") == ""


def write_dump(frames):
    with open("in.dump", "w") as file:
        for timestep, values in enumerate(frames):
            file.write(f"ITEM: TIMESTEP\n{timestep}\nITEM: NUMBER OF ATOMS\n{len(values)}\n")
            file.write("ITEM: BOX BOUNDS pp pp pp\n0 9\n0 9\n0 9\nITEM: ATOMS x y z\n")
            file.writelines(f"{value} 0 0\n" for value in values)


@pytest.mark.parametrize(
    "drift, ties, warns", [(0, False, False), (0, True, False), (-2, False, True)]
)
def test_only_a_quantile_that_has_really_moved_is_warned_of(cluster, drift, ties, warns):
    random = np.random.default_rng(1)
    frames = [random.normal(drift * step, 1, 5000) for step in range(8)]
    write_dump(np.round(frames) if ties else frames)
    said = cluster.run(
        "replay", "in.dump", "-o", "out", "--taps", 2, "-e", "x > global_quantile(x, 0.99)"
    )
    assert said.count("quantile implies") == warns


@pytest.mark.parametrize("features", [None, "previous", "same-step"])
def test_near_without_a_choice_of_features_is_warned_of(cluster, features):
    write_dump([[1, 2, 5]] * 2)
    Path("near.c").write_text(
        "bool site(record r) { return r.x < 1.5; }\n"
        "FILTER bool f(record r) { return near(r, site, 2); }"
    )
    choice = ("--features", features) if features else ()
    said = cluster.run("replay", "in.dump", "-o", "out", "-f", "near.c", *choice)
    assert ("near() looks for the sites of the step before" in said) == (features is None)
