"""Exact tops, remembered values, molecules and triggers, against LAMMPS, MDAnalysis and numpy."""

import json
import math
import shutil
import subprocess
from pathlib import Path

import jitstager as package
import MDAnalysis
import numpy as np
import pytest
from conftest import EXAMPLES, ROOT, needs_debians_lammps
from dumps import write_dump
from processes import expected_rows, finish_all

COOKBOOK = EXAMPLES / "cookbook"
CRYSTAL = """
lattice fcc {density}
region box block 0 6 0 6 0 6
create_box 1 box
create_atoms 1 box
region vacancies sphere 3 3 3 0.8
delete_atoms region vacancies
mass 1 1.0
velocity all create {heat} 87287 loop geom
pair_style lj/cut 2.5
pair_coeff * * 1.0 1.0
neigh_modify delay 0
fix move all nve
compute pe all pe/atom
"""
WAYS = [
    ("--taps", 1),
    ("--taps", 5, "--stagers", 2, "--transport", "fabric"),
    ("--taps", 3, "--placement", "stager", "--schedule", "in-order"),
    ("--taps", 2, "--transport", "file"),
]


def tap_lammps(cluster, script, every, columns, *options):
    Path("in.test").write_text(script)
    launch = ("lammps", "--every", every, "--tap", columns, "--placement", "tap", "-o", "out")
    return cluster.run(*launch, *options, "--", "-in", "in.test", "-log", "none", "-screen", "none")


def frames_of(path):
    """A text dump's columns by timestep, in the order of the ids."""
    frames = {}
    for text in Path(path).read_text().split("ITEM: TIMESTEP\n")[1:]:
        lines = text.splitlines()
        names = lines[7].split()[2:]
        rows = np.array([line.split() for line in lines[8:]], float).reshape(-1, len(names))
        frames[int(lines[0])] = dict(zip(names, rows[rows[:, 0].argsort()].T, strict=True))
    return frames


def kept_ids(out="out"):
    return {step.timestep: sorted(step["id"].tolist()) for step in package.open(out)}


@needs_debians_lammps
@pytest.mark.parametrize("ranks", [1, 4])
def test_hops_are_those_of_displace_atom_refresh(cluster, ranks):
    script = """variable hopped atom "c_moved[4] > 0.6"
compute moved all displace/atom refresh hopped
dump own all custom 20 own.dump id
dump_modify own thresh c_moved[4] > 0.6 refresh c_moved
run 600"""
    options = (
        "-f",
        COOKBOOK / "hops.c",
        "--set",
        "hop=0.6",
        "--taps",
        ranks,
        "--when-late",
        "wait",
    )
    tap_lammps(
        cluster, CRYSTAL.format(density=0.95, heat=2.4) + script, 20, "id,xu,yu,zu", *options
    )
    own = {timestep: frame["id"].tolist() for timestep, frame in frames_of("own.dump").items()}
    assert kept_ids() == own and 50 < sum(map(len, own.values())) < 5000
    last = cluster.listing()["steps"][-1]
    assert last["placement"] == "tap" and last["bytes_moved"] < last["bytes_in"] / 2


@needs_debians_lammps
def test_a_cascade_is_stored_with_what_came_before_it(cluster):
    script = """timestep 0.001
dump own all custom 2 own.dump id x vx
dump_modify own format float %.17g
run 200
group knocked id 100
velocity knocked set 30 11 7 units box
run 500"""
    options = ("-f", COOKBOOK / "event.c", "--before", 20, "--after", 100, "--taps", 2)
    crystal = CRYSTAL.format(density=1.05, heat=0.1)
    tap_lammps(cluster, crystal + script, 2, "id,x,vx,vy,vz", *options, "--when-late", "wait")
    run, own = package.open("out"), frames_of("own.dump")
    series = run.series()
    fired = series["step"][series["fastest"] > 20]
    assert len(series) == 351 and fired.min() == 101
    assert [step.index for step in run] == list(range(81, fired.max() + 101))
    assert len(list(Path("out").glob("*.h5"))) == len(run) < 200
    for step in run:
        assert step["x"][step["id"].argsort()].tolist() == own[step.timestep]["x"].tolist()
    quiet = [step for step in cluster.listing()["steps"] if step["file"] is None]
    assert {(step["records_out"], step["bytes_moved"], step["is_quiet"]) for step in quiet} == {
        (0, 0, True)
    }
    lines = [
        line for line in Path("out/journal").read_text().splitlines() if '"is_quiet":true' in line
    ]
    assert len(lines) == len(quiet) and max(map(len, lines)) < 1000


@needs_debians_lammps
@pytest.mark.parametrize("ranks", [1, 4])
def test_the_peptide_keeps_whole_waters(cluster, ranks):
    example = Path("/usr/share/lammps/examples/peptide")
    shutil.copy(example / "data.peptide", ".")
    script = (example / "in.peptide").read_text().rpartition("run")[0]
    script += "dump own all custom 10 own.dump id mol type x y z\nrun 20"
    options = ("-f", COOKBOOK / "hydration.c", "--whole", "mol", "--features", "same-step")
    tap_lammps(cluster, script, 10, "id,mol,type,x,y,z", *options, "--taps", ranks)
    universe = MDAnalysis.Universe(
        "data.peptide", "own.dump", topology_format="DATA", format="LAMMPSDUMP"
    )
    solute = "type " + " ".join(map(str, range(1, 13)))
    ours = list(kept_ids().values())
    for kept, _ in zip(ours, universe.trajectory, strict=True):
        assert kept == sorted(
            universe.select_atoms(f"byres (({solute}) or around 5 ({solute}))").ids
        )
        assert len(kept) > len(universe.select_atoms(f"({solute}) or around 5 ({solute})")) > 300


def top_of(values, order, fraction):
    rows = np.flatnonzero(~np.isnan(values))
    ranked = rows[np.lexsort((order[rows], -values[rows]))]
    return np.sort(ranked[: math.ceil(fraction * len(rows))])


@needs_debians_lammps
def test_exactly_the_top_percent_of_a_melting_crystal(cluster):
    script = "dump own all custom 10 own.dump id c_pe\ndump_modify own format float %.17g\nrun 100"
    options = ("-e", "top(r, c_pe, 0.01)", "--taps", 4, "--stagers", 2, "--when-late", "wait")
    tap_lammps(cluster, CRYSTAL.format(density=0.8442, heat=3) + script, 10, "id,c_pe", *options)
    frames = frames_of("own.dump")
    assert kept_ids() == {
        t: f["id"][top_of(f["c_pe"], f["id"], 0.01)].tolist() for t, f in frames.items()
    }
    assert {(step["records_out"], step["placement"]) for step in cluster.listing()["steps"]} == {
        (9, "tap")
    }


@pytest.mark.parametrize("key", ["id", "row"])
def test_top_cuts_ties_in_the_same_place_however_it_runs(cluster, key):
    random = np.random.default_rng(3)
    ids = random.permutation(20000) * (2**31 + 7) - 2**40
    frames = [
        {key: ids, "w": random.uniform(-1, 1, 20000), "e": values}
        for values in (
            random.integers(0, 3, 20000),
            np.ones(20000),
            np.where(random.random(20000) < 0.5, np.nan, random.normal(size=20000).round(2)),
            np.full(20000, np.nan),
            np.where(random.random(20000) < 0.2, np.inf, 0),
        )
    ]
    write_dump("in.dump", frames)
    Path("t.c").write_text("""PARAM double share = 0.0137;
WEIGHT double weight(record r) { return r.w; }
FILTER bool f(record r) { return top(r, e, share); }
SERIES double middle(void) { return global_quantile(e, 0.5); }""")
    order = ids if key == "id" else np.arange(20000)
    expected = [ids[top_of(frame["e"].astype(float), order, 0.0137)].tolist() for frame in frames]
    for words in [*(("replay", *way) for way in WAYS), ("apply", "--workers", 2)]:
        cluster.run(*words, "in.dump", "-f", "t.c", "-o", "out", "--overwrite")
        assert [step[key].tolist() for step in package.open("out")] == expected, words


REMEMBERING = """
FIELD double before(record r) { return previous(r, e); }
FIELD double first(record r) { return initial(r, 2 * e); }
FIELD double last_kept(record r) { return when_kept(r, e); }
FIELD bool fresh(record r) { return is_new(r); }
FILTER bool f(record r) { return r.e > 0.5; }
SERIES double jump(void) { return global_max(fabs(e - previous(r, e))); }
"""


def remember(frames):
    """What REMEMBERING gives for each step's kept records, and its series."""
    known, steps = {}, []
    for index, frame in enumerate(frames):
        known = {id_: entry for id_, entry in known.items() if index - entry[3] <= 101}
        rows, jumps = [], []
        for id_, e in zip(frame["id"].tolist(), frame["e"].tolist(), strict=True):
            before, first, kept, _ = known.get(id_, (e, 2 * e, e, 0))
            rows += [(id_, before, first, kept, id_ not in known)] if e > 0.5 else []
            jumps.append(abs(e - before))
            known[id_] = (e, first, e if e > 0.5 else kept, index)
        steps.append((rows, max(jumps)))
    return steps


def remembered_by(out):
    names = ("id", "before", "first", "last_kept", "fresh")
    return [
        (list(zip(*(step[name].tolist() for name in names), strict=True)), step.series["jump"])
        for step in package.open(out)
    ]


def come_and_go(steps, size):
    random = np.random.default_rng(11)
    return [
        {"id": random.permutation(2 * size)[:size], "e": random.random(size)} for _ in range(steps)
    ]


def test_remembered_values_follow_ids_however_it_runs(cluster):
    frames = come_and_go(8, 300)
    write_dump("in.dump", frames)
    Path("r.c").write_text(REMEMBERING)
    for way in WAYS:
        cluster.run("replay", "in.dump", "-f", "r.c", *way, "-o", "out", "--overwrite")
        assert remembered_by("out") == remember(frames), way
    checked = json.loads(cluster.run("check", "--on", "in.dump", "-f", "r.c", "--json"))
    assert checked["streams"][0]["series"] == {"jump": remember(frames)[-1][1]}
    assert "previous()" in cluster.run("apply", "in.dump", "-f", "r.c", "-o", "later", status=2)
    assert "--before" in cluster.run("apply", "in.dump", "--before", 1, "-o", "later", status=2)


def test_remembered_values_outlive_restarts_rewinds_and_removal_but_not_long_absence(cluster):
    frames = come_and_go(290, 6)
    for index, lonely in {0: 70, 101: 70, 1: 71, 103: 71, 200: 72, 280: 72}.items():
        frames[index]["id"][0], frames[index]["e"][0] = lonely, 0.75 + index / 10000
    write_dump("in.dump", frames)
    Path("r.c").write_text(REMEMBERING)
    replay = ("replay", "in.dump", "-o", "out", "--keep-last", 200)
    cluster.run(*replay, "-f", "r.c", "--steps", "0-269", "--taps", 2)
    cluster.run(*replay, "--append", "--steps", "270-284")
    cluster.run(*replay, "--append", "--rewind", "--steps", "275-", "--taps", 3)
    expected = remember(frames)
    assert remembered_by("out") == expected[-190:]
    assert [expected[index][0][0][4] for index in (101, 103, 280)] == [False, True, False]
    assert "0 problems" in cluster.run("verify", "out")
    cluster.run("rm", "out", "--all")
    assert not Path("out").exists()


def test_side_files_of_version_1_are_continued_from(cluster):
    """The sample keeps the atoms whose x has changed. Its last step had them at 1, 5 and 3."""
    shutil.copytree(ROOT / "tests/formats/samples/side-v1", "out")
    write_dump("in.dump", [{"id": np.array([1, 2, 3]), "x": np.array([1.0, 5.0, 4.0])}] * 4)
    cluster.run("replay", "in.dump", "--steps", 3, "--append", "-o", "out")
    run = package.open("out")
    assert [step["id"].tolist() for step in run if step.count] == [[2], [3]]
    assert run.series()["total"].tolist() == [6, 6, 9, 10]
    assert "0 problems" in cluster.run("verify", "out")


def test_a_swap_keeps_what_it_leaves_alone_and_history_repeats_it(cluster):
    both = "FIELD double first(record r) { return initial(r, x); }\n"
    Path("a.c").write_text(both)
    Path("b.c").write_text("FIELD double since(record r) { return initial(r, x + 0); }\n" + both)
    stagers = cluster.stage("-f", "a.c", "--connect-timeout", 2)
    taps = cluster.taps(2, pause=2)
    for tap in taps:
        tap.wait_for("paused")
    cluster.run("swap", "out", "-f", "b.c")
    stagers.end()
    Path("go").touch()
    finish_all(taps)
    cluster.run("recover", "out")
    last = package.open("out")[-1]
    assert last["first"].tolist() == list(range(20))
    assert last["since"].tolist() == [x for _, x in expected_rows(2)]
    cluster.run("run", "-o", "raw", "--", cluster.simulation)
    cluster.run("replay", "raw", "--history-from", "out", "-o", "again")
    assert cluster.run("export", "again", "--to", "csv") == cluster.run(
        "export", "out", "--to", "csv"
    )


def test_a_step_with_a_repeated_id_is_a_mismatch(cluster):
    frames = come_and_go(3, 50)
    frames[1]["id"][0] = frames[1]["id"][-1]
    write_dump("in.dump", frames)
    Path("r.c").write_text(REMEMBERING)
    assert "more than once" in cluster.run(
        "replay", "in.dump", "-f", "r.c", "--taps", 2, "-o", "out"
    )
    run = package.open("out")
    assert run[1].count == 50 and run[2].series["jump"] == remember(frames[::2])[1][1]
    write_dump("in.dump", [{"e": np.ones(3)}])
    assert "by its id" in cluster.run("replay", "in.dump", "-f", "r.c", "-o", "none", status=2)


def test_displacement_is_the_same_by_each_way_of_unwrapping(cluster, tmp_path):
    script = CRYSTAL.format(density=0.7, heat=5).replace(
        "block 0 6 0 6 0 6", "prism 0 6 0 6 0 6 2 1 -1"
    )
    script += "compute moved all displace/atom\n"
    for name, columns in {"xu": "xu yu zu", "images": "x y z ix iy iz", "nearest": "x y z"}.items():
        script += f"dump {name} all custom 50 {name}.dump id {columns} c_moved[4]\n"
        script += f"dump_modify {name} format float %.17g\n"
    Path("in.test").write_text(script + "run 600")
    subprocess.run(
        ["lmp", "-in", "in.test", "-log", "none", "-screen", "none"], check=True, timeout=120
    )
    Path("d.c").write_text("FIELD double far(record r) { return displacement(r); }")
    for name in ("xu", "images", "nearest"):
        cluster.run("replay", f"{name}.dump", "-f", "d.c", "--taps", 3, "-o", name)
        last = package.open(name)[-1]
        np.testing.assert_allclose(last["far"], last["c_moved[4]"], atol=1e-11)
        assert last["far"].max() > 2


def test_whole_joins_across_ranks_and_zero_joins_nothing(cluster):
    random = np.random.default_rng(5)
    frames = [
        {"id": np.arange(900), "c_part": random.integers(0, 200, 900), "e": random.random(900)}
        for _ in range(3)
    ]
    frames[0]["c_part"][frames[0]["e"].argmax()] = 0
    write_dump("in.dump", frames)
    expected = {}
    for index, frame in enumerate(frames):
        top = np.isin(frame["id"], top_of(frame["e"], frame["id"], 0.02))
        joined = np.isin(frame["c_part"], frame["c_part"][top]) & (frame["c_part"] != 0)
        expected[index] = frame["id"][top | joined].tolist()
    for words in [*(("replay", *way) for way in WAYS), ("apply",)]:
        cluster.run(
            *words,
            "in.dump",
            "-e",
            "top(r, e, 0.02)",
            "--whole",
            "c_part",
            "-o",
            "out",
            "--overwrite",
        )
        assert kept_ids() == expected, words
    assert "no column" in cluster.run(
        "replay", "in.dump", "-e", "e > 0", "--whole", "mol", "-o", "no", status=2
    )


TRIGGERED = """TRIGGER bool now(void) { return step.timestep == 30 || step.timestep == 58; }
FILTER bool f(record r) { return r.x > 17; }
PROFILE(p, x, x, 0, 20, 2);
"""
WINDOWS = [*range(18, 33), *range(46, 60)]


def check_windows(cluster, records=20, timesteps=WINDOWS):
    rows = {t: [row for row in expected_rows(t, records=records) if row[1] > 17] for t in timesteps}
    assert cluster.steps() == list(rows.items())
    listing = cluster.listing()
    assert len(listing["steps"]) == 60 and not listing["gaps"] and not listing["spilled_steps"]
    assert len(list(Path("out").glob("*.h5"))) == len(timesteps)
    assert package.open("out").profile("p")["count"].tolist() == [records // 2] * 120


@pytest.mark.parametrize(
    "options, words",
    [
        (("--tap-memory", "300kB"), ()),
        (("--tap-memory", "300kB", "--transport", "fabric", "--when-late", "wait"), ()),
        (("--placement", "stager", "--stager-memory", "400kB"), ()),
        (("--schedule", "in-order"), ("flush=1",)),
        (("--transport", "file"), ()),
    ],
)
def test_a_window_that_outgrows_memory_loses_nothing(cluster, options, words):
    Path("t.c").write_text(TRIGGERED)
    launch = ("run", "-f", "t.c", "--before", 12, "--after", 2, *options, "-o", "out")
    said = cluster.run(*launch, "--", cluster.simulation, "steps=60", "records=6000", *words)
    assert "warning" not in said
    check_windows(cluster, 6000)


@pytest.mark.parametrize("pause", [25, 32])
@pytest.mark.parametrize("resumes", [False, True])
def test_a_window_survives_the_loss_of_its_stagers(cluster, pause, resumes):
    Path("t.c").write_text(TRIGGERED)
    stagers = cluster.stage("-f", "t.c", "--before", 12, "--after", 2, "--connect-timeout", 2)
    taps = cluster.taps(2, steps=60, pause=pause, hold=int(resumes))
    for tap in taps:
        tap.wait_for("paused")
    stagers.end()
    stagers = cluster.stage("--append") if resumes else None
    Path("go").touch()
    if stagers:
        cluster.launch("subscribe", "out", "--steps", 59).finish()
        Path("close").touch()
    finish_all(taps)
    assert not stagers or stagers.finish() == 0
    cluster.run("recover", "out")
    check_windows(cluster)


def test_a_trigger_is_fired_by_hand_and_history_repeats_it(cluster):
    stagers = cluster.stage()
    tap = cluster.tap(steps=20, pause=10, hold=1)
    tap.wait_for("paused")
    assert "has a trigger" in cluster.run("trigger", "out", status=2)
    cluster.run("swap", "out", "--before", 2, "--after", 3)
    package.trigger("out")
    Path("go").touch()
    Path("close").touch()
    finish_all([tap])
    assert stagers.finish() == 0
    assert [timestep for timestep, _ in cluster.steps()] == list(range(14))
    assert "triggered" in cluster.run("ls", "out") and "quiet" in cluster.run("ls", "out")
    cluster.run("run", "-o", "raw", "--", cluster.simulation, "steps=20")
    cluster.run("replay", "raw", "--history-from", "out", "-o", "again")
    assert kept_ids("again") == kept_ids()
    Path("t.c").write_text(TRIGGERED.replace("30", "5"))
    assert "records of 4 steps" in cluster.run("check", "--on", "raw", "-f", "t.c", "--before", 3)


def test_skip_empty_writes_no_file_and_keeps_the_profile(cluster):
    Path("t.c").write_text(
        "FILTER bool f(record r) { return r.id == 0 && r.x == 3; }\nPROFILE(p, x, x, 0, 20, 1);"
    )
    cluster.run("run", "-f", "t.c", "--skip-empty", "-o", "out", "--", cluster.simulation)
    assert [path.name for path in Path("out").glob("*.h5")] == ["atoms_000003.h5"]
    assert [step["records_out"] for step in cluster.listing()["steps"]] == [0, 0, 0, 1, 0, 0]
    assert package.open("out").profile("p")["mean"].tolist() == [9.5] * 6
    Path("out/side/atoms/1").write_bytes(b"damaged")
    assert "side/atoms/1 is damaged" in cluster.run("verify", "out", status=1)


@pytest.mark.parametrize(
    "text",
    [
        b"3\n17\n5\n",
        b"\xef\xbb\xbfid\r\n3\r\n5\r\n17",
        b"# chosen\n3, 5 17 17\n\n",
        b"3.0e+00\n5.0e+00\n1.7e+01\n",
    ],
)
def test_listed_ids_come_from_a_file_as_people_save_it(cluster, text):
    Path("ids.txt").write_bytes(text)
    cluster.run("run", "--ids-from", "ids.txt", "-o", "out", "--", cluster.simulation, "steps=2")
    assert kept_ids() == {0: [3, 5, 17], 1: [3, 5, 17]}


def test_listed_ids_come_from_a_run_and_can_be_swapped_in(cluster):
    cluster.run("run", "-e", "x > 17", "-o", "first", "--", cluster.simulation)
    stagers = cluster.stage()
    assert "--ids-from" in cluster.run("swap", "out", "-e", "listed(id)", status=2)
    cluster.run("swap", "out", "-e", "listed(id) || id == 0", "--ids-from", "first")
    shutil.rmtree("first")
    finish_all([cluster.tap(steps=1)])
    assert stagers.finish() == 0 and kept_ids() == {0: [0, 13, 14]}
    Path("ids.txt").write_text("1\n9.223372036854776e+18\n")
    assert "line 2" in cluster.run(
        "run", "--ids-from", "ids.txt", "-o", "no", "--", "true", status=2
    )


def test_a_snippet_keeps_the_words_as_its_own_names(cluster):
    Path("m.c").write_text("""enum { TRIGGER = 17 };
static double top(double a, double b) { return fmax(a, b); }
bool is_new(record r) { double previous = top(r.x, 0), initial = TRIGGER;
  return previous > initial; }
FILTER bool listed(record r) { return is_new(r) && global_count() > 0; }
SERIES double displacement(void) { return 1; }
""")
    cluster.run("run", "-f", "m.c", "-o", "out", "--", cluster.simulation, "steps=1")
    assert kept_ids() == {0: [18, 19]}


@pytest.mark.parametrize(
    "snippet, message",
    [
        (
            "FILTER bool f(record r) { return top(r, x, 5); }",
            "the fraction of top() is from 0 to 1",
        ),
        (
            "FILTER bool f(record r) { return previous(r, previous(r, x)) > 0; }",
            "cannot use previous()",
        ),
        ("FILTER bool f(record r) { return global_sum(top(r, x, 0.1)) > 0; }", "cannot use"),
        ("PAIR bool f(record a, record b, double d) { return is_new(a); }", "a PAIR cannot use it"),
        ("TRIGGER bool f(record r) { return true; }", "TRIGGER bool f(void)"),
    ],
)
def test_mistakes_are_refused_with_their_cause(cluster, melt, snippet, message):
    Path("m.c").write_text(snippet)
    assert message in cluster.run("check", "--on", melt[0], "-f", "m.c", status=2)
