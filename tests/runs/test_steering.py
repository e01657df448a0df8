"""`try`, and `swap` with --undo, --at-timestep and --every."""

import json
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import jitstager as package
import numpy as np
import pytest
from conftest import needs_debians_lammps
from dumps import read_dump
from matplotlib.image import imread
from processes import finish_all, wait_until

LIQUID = """
lattice fcc 0.8442
region box prism 0 8 0 4 0 2 0 0 0
create_box 1 box
create_atoms 1 box
mass 1 1.0
velocity all create 2.0 87287
pair_style lj/cut 2.5
pair_coeff * * 1.0 1.0
compute pe all pe/atom
fix 1 all nve
fix mean all ave/atom 10 2 20 vx
dump all all custom 20 all.dump id x c_pe
dump_modify all format float %.17g sort id
run 2000000000
"""


def start_lammps(cluster, *options, columns="id,x,y,z,c_pe"):
    Path("in.test").write_text(LIQUID)
    script = ("--", "-in", "in.test", "-log", "none", "-screen", "none")
    launcher = cluster.launch(
        "lammps", "--every", 200, "--tap", columns, "-o", "out", *options, *script
    )
    wait_until(lambda: Path("out/atoms_000001.h5").exists() or launcher.poll() is not None)
    return launcher


def stop(launcher):
    package.stop("out")
    assert launcher.finish() == 0, launcher.log()


@needs_debians_lammps
def test_a_trial_sees_one_whole_raw_step_and_changes_nothing(cluster):
    options = ("-e", "x < 2", "--fields", "id", "--taps", 3, "--stagers", 2)
    launcher = start_lammps(cluster, *options, "--placement", "tap", "--when-late", "wait")
    assert "--tap" in cluster.run("try", "out", "-e", "c_ke > 0", status=2)
    plain = ("-e", "c_pe > -4.5 && x > 7", "--fields", "id,c_pe", "--png", "kept.png", "--json")
    tried = json.loads(cluster.run("try", "out", *plain))
    top = package.try_filter("out", "top(r, c_pe, 0.1)")
    assert "would store no records" in cluster.run("try", "out", "--fields", "none")
    stop(launcher)

    frames = {20 * index: frame for index, frame in enumerate(read_dump("all.dump"))}
    frame = frames[tried["timestep"]]
    kept = np.count_nonzero((frame["c_pe"] > -4.5) & (frame["x"] > 7))
    assert (tried["records_in"], tried["records_out"]) == (256, kept) and kept > 0
    assert tried["output"] == ["id", "c_pe"] and tried["nanoseconds_per_record"] > 0
    assert top["records_out"] == 26
    run = package.open("out")
    assert tried["bytes_out"] == kept * (run[0]["id"].itemsize + 8)
    assert len(run.operators) == 1 and not run.gaps
    for step in run:
        frame = frames[step.timestep]
        assert sorted(step["id"]) == frame["id"][frame["x"] < 2].tolist()
    assert run.summaries[tried["step"]]["placement"] == "stager"

    picture = imread("kept.png")[:, :, :3]
    is_orange, is_grey = (
        (abs(picture - np.array(colour) / 255) < 0.01).all(axis=2).any(axis=0)
        for colour in ([213, 94, 0], [200, 204, 212])
    )
    half = len(is_orange) // 2
    assert is_orange[half:].any() and is_grey[:half].any() and not is_orange[:half].any()


@pytest.mark.parametrize("transport", ["auto", "fabric"])
def test_a_trial_costs_one_raw_step_even_where_blocks_are_held(jitstager, transport):
    x = np.arange(100.0)
    options = {"when_late": "wait", "placement": "tap", "transport": transport}
    with package.launch("out", "top(r, x, 0.05)", **options), package.Tap() as tap:
        tap.put(0, {"x": x})
        tap.flush()
        trial = ThreadPoolExecutor().submit(package.try_filter, "out", "x < step.timestep % 50")
        for timestep in range(1, 10**6):
            tap.put(timestep, {"x": x})
            tap.flush()
            if trial.done():
                break
        tap.put(timestep + 1, {"x": x})
    assert trial.result()["records_out"] == trial.result()["timestep"] % 50
    steps = package.open("out").summaries
    assert {step["records_out"] for step in steps} == {5}
    raw = [step["step"] for step in steps[1:] if step["bytes_moved"] >= 800]
    assert trial.result()["step"] in raw and raw[-1] == trial.result()["step"]


def test_a_trial_says_why_it_has_no_step(cluster):
    stagers = cluster.stage("--on-tap-loss", "wait")
    assert "no simulation has" in cluster.run("try", "out", "-e", "x > 0", status=1)
    assert "say what to try" in cluster.run("try", "out", status=2)
    assert "directory" in cluster.run("try", "out", "-e", "1", "--png", "no/a.png", status=2)
    tap = cluster.tap(pause=2, flush=1)
    tap.wait_for("paused")
    trial = cluster.launch("try", "out", "-e", "x > 0")
    tap.kill()
    assert trial.finish() == 1 and ("closed" in trial.log() or "no simulation" in trial.log())
    stagers.terminate()


def kept_by_timestep():
    return {step["timestep"]: step["records_out"] for step in package.open("out").summaries}


def test_undo_goes_back_and_a_swap_names_the_columns_that_change(jitstager, capfd):
    records = {"x": np.arange(10.0), "y": 0.0}
    with package.launch("out", "x < 1", fields="x"), package.Tap() as tap:
        for timestep, change in enumerate(
            [{"expression": "x < 2"}, {"undo": True}, {"undo": True}]
        ):
            tap.put(timestep, records)
            tap.flush()
            if timestep == 0:
                assert "nothing to undo" in jitstager("swap", "out", "--undo", status=2)
            package.swap("out", **change)
        tap.put(3, records)
    assert kept_by_timestep() == {0: 1, 1: 2, 2: 1, 3: 2}
    assert [list(step) for step in package.open("out")] == [["x"], ["x", "y"]] * 2
    assert "'atoms' will store x,y in place of x" in capfd.readouterr().err


@pytest.mark.parametrize("placement", ["tap", "stager"])
def test_a_change_begins_at_its_timestep_however_uneven_the_steps(jitstager, placement):
    x = np.arange(10.0)
    with package.launch("out", "x < 1", placement=placement, when_late="wait", stagers=2):
        taps = [package.Tap(rank=rank, ranks=2) for rank in range(2)]
        for timestep in (0, 10, 95, 99, 130, 500, 501, 20):
            for rank, tap in enumerate(taps):
                tap.put(timestep, {"x": x[rank::2]})
            if timestep == 10:
                taps[0].flush()
                assert "too late" in jitstager(
                    "swap", "out", "-e", "1", "--at-timestep=10", status=2
                )
                for at, count in ((400, 9), (400, 5), (300, 4), (100, 3), (10**6, 7)):
                    said = jitstager("swap", "out", "-e", f"x < {count}", "--at-timestep", at)
                    assert said.endswith(f"from timestep {at}\n")
                package.swap("out", "x < 2")
    expected = {0: 1, 10: 1, 95: 2, 99: 2, 130: 3, 500: 5, 501: 5, 20: 5}
    assert kept_by_timestep() == expected
    assert {step["placement"] for step in package.open("out").summaries[4:5]} == {placement}
    listed = jitstager("ls", "out")
    assert "operator 5 from step 4:" in listed and "operator 6 from timestep 1000000:" in listed


def test_no_change_undoes_a_booked_one_by_surprise(jitstager):
    x = np.arange(10.0)
    with package.launch("out", "x < 1", when_late="wait"):
        taps = [package.Tap(rank=rank, ranks=2) for rank in range(2)]

        def put(timestep, ranks=(0, 1)):
            for rank in ranks:
                taps[rank].put(timestep, {"x": x[rank::2]})
            if 1 in ranks:
                taps[1].flush()

        put(0)
        for count in (9, 5):
            package.swap("out", f"x < {count}", at_timestep=50)
        put(100, [0])
        assert "just beginning" in jitstager("swap", "out", "--fields", "x", status=1)
        put(100, [1])
        package.swap("out", undo=True)
        put(200)
    assert kept_by_timestep() == {0: 1, 100: 5, 200: 1}


def test_trials_share_a_step_and_keep_what_steer_has_assigned(jitstager):
    source = """PARAM double cut = 1;
        FILTER bool f(record r) { return r.x < cut; }
        STEER void s(void) { cut = 7; }"""
    with package.launch("out", source=source, stagers=2):
        taps = [package.Tap(rank=rank, ranks=2) for rank in range(2)]

        def put():
            for rank, tap in enumerate(taps):
                tap.put(0, {"x": np.arange(10.0)[rank::2]})
            taps[0].flush()
            return True

        assert put() and put()
        pool = ThreadPoolExecutor()
        steered = pool.submit(package.try_filter, "out", fields="x")
        other = pool.submit(package.try_filter, "out", "top(r, x, 0.2)")
        wait_until(lambda: put() and steered.done() and other.done())
    assert (steered.result()["records_out"], other.result()["records_out"]) == (7, 2)


def test_a_change_booked_by_timestep_holds_for_spilled_steps(cluster):
    stagers = cluster.stage("-e", "x < 1", "--placement", "stager")
    tap = cluster.tap(pause=2, steps=6, flush=1)
    tap.wait_for("paused")
    cluster.run("swap", "out", "-e", "x < 3", "--at-timestep", 4)
    stagers.terminate()
    stagers.finish()
    Path("go").touch()
    finish_all([tap])
    cluster.run("recover", "out")
    assert kept_by_timestep() == {0: 1, 1: 1, 2: 1, 3: 1, 4: 3, 5: 3}
    assert [entry["first_step"] for entry in cluster.listing()["operators"]] == [0, 4]


@needs_debians_lammps
def test_lammps_takes_a_new_interval_on_all_ranks(cluster):
    launcher = start_lammps(cluster, "--taps", 3, columns="id,x,c_pe,f_mean")
    assert "interval of 60 timesteps" in cluster.run("swap", "out", "--every", 60)
    later = (step.timestep for step in package.subscribe("out"))
    first = next(timestep for timestep in later if timestep % 200)
    # The fix gives its means only every 20 timesteps, so LAMMPS does not take this one.
    cluster.run("swap", "out", "--every", 7)
    last = package.status("out")["streams"][0]["timestep"]
    next(timestep for timestep in later if timestep > last + 2000)
    stop(launcher)
    run = package.open("out")
    timesteps = [step["timestep"] for step in run.summaries if step["timestep"] >= first]
    assert set(np.diff(timesteps)) == {60} and not run.gaps
    frames = {20 * index: frame for index, frame in enumerate(read_dump("all.dump"))}
    for step in run:
        assert step["c_pe"][step["id"].argsort()].tolist() == frames[step.timestep]["c_pe"].tolist()


def test_an_interval_is_refused_until_the_simulation_asks_for_one(jitstager):
    with package.launch("out"), package.Tap() as tap:
        tap.put(0, {"x": [0.0]})
        tap.flush()
        assert "cannot change its interval" in jitstager("swap", "out", "--every", 5, status=2)
        assert tap.interval_requested == 0
        tap.put(1, {"x": [0.0]})
        tap.flush()
        package.swap("out", every=5)
        wait_until(lambda: tap.interval_requested == 5)


def test_the_specializer_puts_a_cheap_test_first_and_follows_the_data(jitstager):
    rng = np.random.default_rng(3)
    records = {name: rng.random(200_000) for name in "xyz"}
    costly = "near(r, r.z > 0.999, 0.05)"
    options = {"placement": "tap", "when_late": "wait"}

    def first_stage():
        tap.put(0, records)
        tap.flush()
        stages = package.status("out")["streams"][0]["plan"]["stages"]
        return [test["text"] for stage in stages[:1] for test in stage]

    with package.launch("out", f"{costly} && x < 0.02", **options), package.Tap() as tap:
        x = records["x"]
        records["x"] = x / 100
        assert all(first_stage() != ["r.x < 0.02"] for _ in range(3))
        records["x"] = x
        wait_until(lambda: first_stage() == ["r.x < 0.02"])
        said = jitstager("status", "out", "--explain")
        assert "stage 1: `r.x < 0.02`" in said and f"stage 2: `{costly}`" in said
        general = package.open("out").summaries[-1]["kernels"]
        first_stage()
        wait_until(
            lambda: first_stage() and package.open("out").summaries[-1]["kernels"] != general
        )
    steps = list(package.open("out"))[4:]
    assert steps[0].count > 50
    assert all(step["y"].tolist() == steps[0]["y"].tolist() for step in steps)
