"""Series, profiles and alerts, against LAMMPS's own computes and exact arithmetic."""

import csv
import io
import json
import shutil
from fractions import Fraction
from pathlib import Path

import h5py
import jitstager as package
import numpy as np
import pandas as pd
import pytest
from conftest import EXAMPLES, needs_debians_lammps
from dumps import read_dump, read_run, write_dump
from processes import finish_all, wait_until

COOKBOOK = EXAMPLES / "cookbook"
LIQUID = """
lattice fcc 0.8442 origin 0.1 0.1 0.1
region box block 0 7 0 6 0 6
create_box 1 box
create_atoms 1 box
mass 1 2.0
velocity all create 2.0 87287 loop geom
pair_style lj/cut 2.5
pair_coeff * * 1.0 1.0
neighbor 1.0 bin
neigh_modify delay 0 every 23 check no
fix move all nve
compute pe all pe/atom
"""
EXACT = '" %.17g"'


def tap_lammps(cluster, script, columns, *options, out="out"):
    Path("in.test").write_text(LIQUID + script)
    launch = ("lammps", "--every", 20, "--tap", columns, "--when-late", "wait", "-o", out)
    return cluster.run(*launch, *options, "--", "-in", "in.test", "-log", "none")


def tables_of(path):
    """The blocks of a file of `fix ave/chunk` or `fix ave/time`, by timestep."""
    lines = [line.split() for line in Path(path).read_text().splitlines() if line[0] != "#"]
    tables = {}
    while lines:
        timestep, rows = map(int, lines[0][:2])
        tables[timestep], lines = np.array(lines[1 : rows + 1], float), lines[rows + 1 :]
    return tables


def step_files(out="out"):
    return list(Path(out).glob("*.h5"))


@needs_debians_lammps
def test_msd_is_that_of_compute_msd_and_needs_no_file(cluster):
    script = f"""compute msd all msd
fix own all ave/time 20 1 20 c_msd[4] file own.txt format {EXACT}
run 100"""
    options = ("-f", COOKBOOK / "msd.c", "--fields", "none", "--taps", 2)
    tap_lammps(cluster, script, "id,xu,yu,zu", *options)
    series, own = package.open("out").series(), np.loadtxt("own.txt")
    assert list(series) == ["step", "timestep", "time", "msd"]
    assert series["timestep"].tolist() == own[:, 0].tolist()
    np.testing.assert_allclose(series["time"], 0.005 * own[:, 0])
    np.testing.assert_allclose(series["msd"], own[:, 1], rtol=1e-12)
    steps = cluster.listing()["steps"]
    assert {(step["records_out"], step["file"]) for step in steps} == {(0, None)}
    assert steps[-1]["placement"] == "tap" and steps[-1]["bytes_moved"] < steps[-1]["bytes_in"] / 5
    assert not step_files() and "0 problems, 0 gaps" in cluster.run("verify", "out")


@needs_debians_lammps
def test_profiles_are_those_of_ave_chunk_with_atoms_outside_the_box(cluster):
    script = f"""compute slab all chunk/atom bin/1d x lower 0.05 units reduced
fix own all ave/chunk 20 1 20 slab temp c_pe file own.txt format %26.17g
variable t equal temp
fix overall all ave/time 20 1 20 v_t file overall.txt format {EXACT}
dump all all custom 20 all.dump x
run 100"""
    options = ("-f", COOKBOOK / "temperature.c", "--fields", "none", "--taps", 4, "--stagers", 2)
    tap_lammps(cluster, script, "mass,x,y,z,vx,vy,vz,c_pe", *options)
    outside = [line for line in Path("all.dump").read_text().split() if line.startswith("-0.")]
    assert len(outside) > 10
    run = package.open("out")
    np.testing.assert_allclose(run.series()["temperature"], np.loadtxt("overall.txt")[:, 1], 1e-12)
    for name, column in (("temperature", 3), ("energy", 4)):
        profile = run.profile(name)
        assert list(profile) == ["step", "timestep", "bin", "center", "count", "weight", "mean"]
        for timestep, own in tables_of("own.txt").items():
            ours = profile[profile["timestep"] == timestep]
            assert ours["count"].tolist() == ours["weight"].tolist() == own[:, 2].tolist()
            np.testing.assert_allclose(ours["mean"].fillna(0), own[:, column], rtol=1e-12)
    assert len(run) == 6 and all(step.count == 0 for step in run)


@needs_debians_lammps
@pytest.mark.parametrize("stagers", [1, 3])
def test_rdf_and_clusters_are_those_of_lammps(cluster, stagers):
    script = f"""neigh_modify delay 0 every 1 check no
compute rdf all rdf 50
fix own all ave/time 20 1 20 c_rdf[*] file own.txt mode vector format {EXACT}
compute cluster all cluster/atom 1.02
dump all all custom 20 all.dump id c_cluster
run 60"""
    options = ("--rdf", "2.5:50", "--clusters", 1.02, "--taps", 3, "--stagers", stagers)
    tap_lammps(cluster, script, "id,x,y,z", *options, "--fields", "none")
    tap_lammps(cluster, script, "id,x,y,z,c_cluster", *options, out="kept")
    rdf, sizes = (package.open("out").profile(name) for name in ("rdf", "clusters"))
    for timestep, own in tables_of("own.txt").items():
        ours = rdf[rdf["timestep"] == timestep]
        np.testing.assert_allclose(ours["center"], own[:, 1], rtol=1e-12)
        np.testing.assert_allclose(ours["mean"], own[:, 2], rtol=1e-11)
    for step in package.open("kept"):
        assert step["cluster"].tolist() == step["c_cluster"].tolist()
        members = np.unique(step["c_cluster"], return_counts=True)[1]
        size, count = np.unique(members, return_counts=True)
        ours = sizes[sizes["step"] == step.index]
        assert (ours["center"].tolist(), ours["count"].tolist()) == (size.tolist(), count.tolist())
    assert len(size) > 5
    assert max(path.stat().st_size for path in step_files()) < 40_000

    cluster.run("replay", "kept", "--partition", "c_cluster", "-o", "pieces")
    assert read_run("pieces")[-1]["pieces/keys"].tolist() == np.unique(step["cluster"]).tolist()


def test_transforms_refuse_what_would_be_wrong(cluster, melt):
    replay = ("replay", melt[0], "--steps", 1, "--overwrite", "-o", "out")
    assert "half the periodic cell" in cluster.run(*replay, "--rdf", "9:10", status=2)
    assert "whole numbers" in cluster.run(*replay, "--partition", "c_pe", status=2)
    assert "--rdf takes" in cluster.run(*replay, "--rdf", "2:1048577", status=2)
    assert "--clusters takes" in cluster.run(*replay, "--clusters", "0", status=2)


@needs_debians_lammps
def test_a_run_that_blows_up_alerts_stops_and_writes_its_restart(cluster):
    script = """thermo_modify lost ignore
run 40
change_box all boundary f p p
run 2000000000
run 2000000000
write_restart last.restart"""
    options = ("-f", COOKBOOK / "blowup.c", "--fields", "none", "--taps", 4)
    notify = ("--on-alert", 'echo "$JITSTAGER_ALERT" >> heard')
    said = tap_lammps(cluster, script, "vx,vy,vz", *options, *notify)
    assert said.count("alert in step") == 1 and "atoms are lost" in said
    assert "stopping the run at timestep" in said
    assert Path("last.restart").stat().st_size > 50_000
    wait_until(lambda: Path("heard").exists() and Path("heard").read_text() == "atoms are lost\n")
    atoms = package.open("out").series()["atoms"]
    assert atoms.iloc[0] == 1008 > atoms.iloc[-1]
    assert not cluster.listing()["gaps"]


MEASURES = """
PARAM int bins = 7;
WEIGHT double weight(record r) { return r.w; }
SERIES double mean_a(void) { return global_mean(a); }
SERIES double cov(void) { return global_cov(a, b); }
SERIES double largest(void) { return global_max(fabs(b) + bins); }
SERIES double median(void) { return global_quantile(fmax(a, b), 0.5); }
SERIES int records(void) { return global_count(); }
PROFILE(line, a, b, global_min(b), global_max(b), bins);
PROFILE(plane, a * 2, b, -1, 1, 3, floor(w), 0, 4, 4);
"""


def test_measures_are_exact_for_any_taps_and_stagers(cluster):
    random = np.random.default_rng(7)
    frames = []
    for spread in (0, 20, 200):
        a = 1e9 + random.normal(size=3000) * 10 ** random.uniform(-spread, spread / 2, 3000)
        frames.append({"a": a, "b": random.normal(size=3000), "w": random.uniform(-1, 4, 3000)})
        frames[-1]["a"][::97] = np.nan
    write_dump("in.dump", frames)
    Path("m.c").write_text(MEASURES)
    exports = set()
    for words in (
        ("replay", "--taps", 5, "--stagers", 2),
        ("replay", "--placement", "stager", "--layout", "packed"),
        ("replay", "--taps", 2, "--layout", "per-stager", "--features", "same-step"),
        ("apply", "--workers", 2),
    ):
        cluster.run(*words, "in.dump", "-f", "m.c", "--fields", "none", "-o", "out", "--overwrite")
        kinds = (["--series"], ["--profile", "line"], ["--profile", "plane"])
        exports.add(tuple(cluster.run("export", "out", *kind) for kind in kinds))
    assert len(exports) == 1

    def mean(weights, *factors):
        exact = np.vectorize(Fraction, otypes=[object])
        return np.prod([exact(f) for f in (weights, *factors)], axis=0).sum() / exact(weights).sum()

    run = package.open("out")
    series, line, plane = run.series(), run.profile("line"), run.profile("plane")
    for index, frame in enumerate(frames):
        weighed = frame["b"][frame["w"] > 0]
        a, b, w = (frame[name][(frame["w"] > 0) & ~np.isnan(frame["a"])] for name in "abw")
        row = series.iloc[index]
        assert row["mean_a"] == float(mean(w, a))
        assert row["cov"] == float(mean(w, a, b) - mean(w, a) * mean(w, b))
        assert (row["largest"], row["records"]) == (abs(weighed).max() + 7, len(weighed))
        bins = np.digitize(b, np.linspace(weighed.min(), weighed.max(), 8)[1:-1])
        means = [float(mean(w[bins == n], a[bins == n])) for n in range(7)]
        assert line[line["step"] == index]["mean"].tolist() == means
        counts = np.histogram2d(b, np.floor(w), (3, 4), ((-1, 1), (0, 4)))[0]
        assert plane[plane["step"] == index]["count"].tolist() == counts.ravel().tolist()
    assert plane[["bin", "bin2"]].values[5].tolist() == [1, 1]


def test_a_profile_sees_its_own_step_and_leaves_a_filter_the_one_before(cluster, melt):
    Path("m.c").write_text("""FILTER bool hot(record r) { return r.c_pe > global_mean(c_pe); }
PROFILE(above, 1, c_pe, global_mean(c_pe), 100, 1);""")
    cluster.run("replay", melt[0], "-f", "m.c", "--taps", 2, "-o", "out")
    energies = [frame["c_pe"] for frame in melt[1]]
    for index, step in enumerate(read_run("out")[2:], 2):
        now, before = energies[index], energies[index - 1]
        assert len(step["id"]) == (now > before.mean()).sum()
        assert step["profiles/above/counts"].tolist() == [(now > now.mean()).sum()]


def test_an_expression_may_stand_for_any_f(cluster, melt):
    cluster.run("replay", melt[0], "-e", "fabs(vx) > global_max(fabs(vx)) / 2", "-o", "out")
    frames, step = melt[1], read_run("out")[3]
    assert step["summary"]["features"] == {"global_max(fabs(vx))": abs(frames[3]["vx"]).max()}
    assert len(step["id"]) == (abs(frames[3]["vx"]) > abs(frames[2]["vx"]).max() / 2).sum()


def test_ten_series_take_under_a_kilobyte(cluster, melt):
    Path("m.c").write_text(
        "".join(
            f"SERIES double mean_{n}(void) {{ return global_mean(vx * {n}.1); }}" for n in range(10)
        )
    )
    sizes = []
    for loop in (1, 11):
        options = ("-f", "m.c", "--fields", "none", "--loop", loop, "--placement", "stager")
        cluster.run("replay", melt[0], *options, "-o", loop)
        sizes.append(sum(path.stat().st_size for path in Path(str(loop)).rglob("*")))
    assert 0 < (sizes[1] - sizes[0]) / 80 < 1000


COUNTER = """PARAM double seen = 0;
STEER void count(void) { seen += global_max(x); }
SERIES double before(void) { return seen; }
"""


def series_of(cluster, *options):
    return list(csv.reader(io.StringIO(cluster.run("export", "out", "--series", *options))))


def test_series_survive_kills_recovery_rewinds_and_removal(cluster):
    Path("m.c").write_text(COUNTER)
    stagers = cluster.stage("-f", "m.c", "--fields", "none", "--connect-timeout", 2)
    tap = cluster.tap(pause=3)
    tap.wait_for("paused")
    stagers.end()
    assert [row[3] for row in series_of(cluster)] == ["before", "0", "19", "38"]
    Path("go").touch()
    assert tap.finish() == 0
    cluster.run("recover", "out")
    assert [row[3] for row in series_of(cluster)[1:]] == [str(19 * n) for n in range(6)]

    rewound = ("--append", "--rewind", "--", cluster.simulation, "start=4", "steps=3")
    cluster.run("run", "-o", "out", *rewound)
    rows = [
        (int(step), int(timestep), int(seen)) for step, timestep, _, seen in series_of(cluster)[1:]
    ]
    assert rows == [(step, n, 19 * n) for n, step in enumerate([0, 1, 2, 3, 6, 7, 8])]
    assert len(series_of(cluster, "--superseded")) == 10
    assert "removed 2 steps" in cluster.run("rm", "out", "--steps", "0-1")
    assert series_of(cluster)[1][0] == "2"
    assert not step_files() and not cluster.listing()["gaps"]
    assert "--overwrite" in cluster.run("run", "-o", "out", "--", "true", status=2)


def test_series_open_no_step_file_and_outlast_keep_last(cluster):
    Path("m.c").write_text(COUNTER)
    cluster.run("run", "-f", "m.c", "--keep-last", 2, "-o", "out", "--", cluster.simulation)
    with h5py.File("out/atoms_000005.h5") as file:
        provenance = json.loads(file["jitstager/5/atoms/provenance"][()])
    assert provenance["summary"]["series"] == [["before", 95]]
    for path in step_files():
        path.write_bytes(b"damaged")
    assert len(step_files()) == 2 and len(series_of(cluster)) == 7


def test_a_live_run_shows_series_and_alerts_and_can_be_stopped(cluster):
    text = '=1+1, "$(touch hacked)" </script>'
    Path("a.c").write_text("SERIES double first(void) { return global_min(x) / 0; }")
    Path("b.c").write_text(f"""SERIES double second(void) {{ return global_sum(x); }}
STEER void check(void) {{ alert({json.dumps(text)}); }}""")
    hanging = 'printf %s "$JITSTAGER_ALERT" >> heard; while test -d out; do sleep 0.1; done'
    stagers = cluster.stage("-f", "a.c", "--fields", "none", "--on-alert", hanging)
    assert "none to stop" in cluster.run("stop", "out", status=1)
    follower = cluster.launch("subscribe", "out", "--series")
    tap = cluster.tap(pause=2, steps=2_000_000_000, flush=1, stops=1)
    tap.wait_for("paused")
    cluster.run("swap", "out", "-f", "b.c", "--fields", "none")
    Path("go").touch()
    tap.wait_for("ended 5")
    status = package.status("out")
    assert status["streams"][0]["series"] == {"second": 190}
    assert status["alerts"][0]["text"] == text and status["alerts"][0]["count"] >= 3
    assert "atoms: second = 190" in (shown := cluster.run("status", "out")) and text in shown
    package.stop("out")
    finish_all([tap])
    assert stagers.finish() == 0 and follower.finish() == 0
    assert stagers.log().count(text) == 2 and "from timestep 2 to" in stagers.log()

    rows = series_of(cluster)
    assert rows[:4:3] == [
        ["step", "timestep", "time", "first", "second"],
        ["2", "2", "2", "", "190"],
    ]
    assert rows[1][3:] == ["nan", ""]
    assert follower.log().count(text) == 1 and follower.log().count(",190\n") == len(rows) - 3
    late = list(package.subscribe("out"))
    assert len(late) == len(rows) - 1 and (late[2].series, late[2].alerts) == (
        {"second": 190},
        [text],
    )
    alerts = pd.read_csv(io.StringIO(cluster.run("export", "out", "--alerts")))
    assert set(alerts["alert"]) == {"'" + text} and len(alerts) == len(rows) - 3
    assert text in cluster.run("ls", "out") and text in cluster.run("report", "out")
    wait_until(lambda: Path("heard").exists() and Path("heard").read_text() == text)
    assert not Path("hacked").exists()
    shutil.rmtree("out")


def test_an_empty_step_is_measured_and_a_failing_command_is_reported(cluster):
    Path("m.c").write_text("""SERIES double atoms(void) { return global_count(); }
STEER void check(void) { if (global_count() == 0) alert("all are lost"); }""")
    stagers = cluster.stage("-f", "m.c", "--on-alert", "echo no mail; exit 3")
    tap = cluster.tap(records=0, steps=2, hold=1)
    stagers.wait_for("the --on-alert command ended with status 3")
    Path("close").touch()
    finish_all([tap])
    assert stagers.finish() == 0 and Path("out/on-alert.log").read_text() == "no mail\n"
    assert [row[3] for row in series_of(cluster)] == ["atoms", "0", "0"]


def test_none_alone_counts_records_and_a_column_of_that_name_is_still_stored(cluster):
    write_dump("in.dump", [{"x": np.arange(5.0), "none": np.ones(5)}])
    cluster.run("replay", "in.dump", "--fields", "none", "-o", "column")
    assert read_run("column")[0]["none"].tolist() == [1] * 5
    cluster.run(
        "run", "--fields", "none", "--when-late", "wait", "-o", "out", "--", cluster.simulation
    )
    assert [(s["records_in"], s["file"]) for s in cluster.listing()["steps"]] == [(20, None)] * 6


@pytest.mark.parametrize(
    "snippet, message",
    [
        ("PROFILE(p, x, x, 0, 1, 1048577);", "the limit is 1048576"),
        ("PROFILE(p, x, x, 0, 1, 1025, y, 0, 1, 1024);", "has 1049600 bins"),
        ("PARAM int n = 2000000; PROFILE(p, x, x, 0, 1, n);", "the limit is 1048576"),
        ("PROFILE(p, x, x, 0, 1, 2); PROFILE(p, y, y, 0, 1, 2);", "a name of its own"),
        ("SERIES double f(void) {\n return global_mean(fbas(x)); }", "m.c:2:9: error: 'fbas'"),
        ("SERIES double f(void) { return global_mean(2 * c_ke); }", "unknown column 'c_ke'"),
        ("SERIES double f(void) { int k = 2; return global_sum(k * x); }", "'k' is a local"),
        (
            "SERIES double f(void) { return global_sum(x - global_mean(x)); }",
            "cannot use a feature",
        ),
        ("SERIES double f(record r) { return r.x; }", "SERIES double f(void)"),
        ("SERIES double time(void) { return 1; }", "cannot be called 'time'"),
        ('FILTER bool f(record r) { alert("no"); return true; }', "only a STEER function"),
        ('STEER void f(void) { alert(step.index ? "a" : "b"); }', "a text in quotes"),
    ],
)
def test_mistakes_are_refused_with_their_cause(cluster, melt, snippet, message):
    Path("m.c").write_text(snippet)
    assert message in cluster.run("check", "--on", melt[0], "-f", "m.c", status=2)


def test_a_snippet_keeps_the_new_words_as_its_own_names(cluster, melt):
    Path("m.c").write_text("""enum { SERIES = 2, PROFILE };
double global_cov(double a, double b) { return a * b; }
bool alert(record r) { return r.type == SERIES; }
bool stop(void) { return false; }
FILTER bool f(record r) { return alert(r) && !stop() && r.x > global_cov(global_min(x), 0) - 9; }
""")
    cluster.run("replay", melt[0], "-f", "m.c", "-o", "out")
    assert len(read_run("out")[0]["id"]) == (read_dump(melt[0])[0]["type"] == 2).sum()
