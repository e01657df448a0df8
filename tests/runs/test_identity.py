"""A block is freed only when that very block is stored, whoever else uses its step's number."""

import json
import shutil
import signal
from pathlib import Path

import pytest
from processes import finish_all, wait_for_all, wait_until, whole

QUICK = ("--connect-timeout", 2)


def lose_stagers_after_three_steps(cluster, ranks, *options, **simulation):
    """Returns the taps, which wait for the file `go`."""
    stagers = cluster.stage(*QUICK, *options)
    taps = cluster.taps(ranks, pause=3, **simulation)
    wait_for_all(taps, "paused")
    stagers.end()
    return taps


def spill_files(directory="out"):
    return list(Path(directory).rglob("*.frame"))


@pytest.mark.parametrize("start", [3, 100])
def test_a_simulation_that_comes_back_after_another_loses_nothing(cluster, start):
    first = lose_stagers_after_three_steps(cluster, 2, seed=1, steps=10, hold=1)
    for tap in first:
        tap.send_signal(signal.SIGSTOP)
    stagers = cluster.stage("--append", *QUICK)
    finish_all(cluster.taps(2, seed=2, start=start, steps=4))
    assert stagers.finish() == 0
    stagers = cluster.stage("--append")
    Path("go").touch()
    for tap in first:
        tap.send_signal(signal.SIGCONT)
    wait_until(Path("out/atoms_000009.h5").exists)
    Path("close").touch()
    finish_all(first)
    assert stagers.finish() == 0, stagers.log()
    assert cluster.listing()["spilled_steps"] == 4
    assert "so it becomes step 10" in cluster.run("recover", "out")
    second = whole(range(start, start + 4), seed=2)
    assert cluster.steps() == whole(range(3), seed=1) + second + whole(
        [7, 8, 9, 3, 4, 5, 6], seed=1
    )
    assert not spill_files()
    steps = cluster.listing()["steps"]
    assert [step["local_step"] for step in steps] == [0, 1, 2, 0, 1, 2, 3, 7, 8, 9, 3, 4, 5, 6]
    assert [step["simulation"] == steps[0]["simulation"] for step in steps].count(False) == 4


def test_a_second_writer_neither_joins_nor_disturbs_the_first(cluster):
    early, late = lose_stagers_after_three_steps(cluster, 2, seed=1, hold=1)
    late.send_signal(signal.SIGSTOP)
    stagers = cluster.stage("--append")
    Path("go").touch()
    wait_until(lambda: "rank 1 to open" in cluster.run("status", "out"))
    # It has the rank that is missing, and the very timesteps that are wanted next.
    second = cluster.taps(2, seed=2, start=3, steps=3)
    finish_all(second)
    assert "another simulation is writing it" in second[1].log()
    late.send_signal(signal.SIGCONT)
    wait_until(Path("out/atoms_000005.h5").exists)
    Path("close").touch()
    finish_all([early, late])
    assert stagers.finish() == 0, stagers.log()
    cluster.run("recover", "out")
    assert cluster.steps() == whole(range(6), seed=1) + whole(range(3, 6), seed=2)


def test_gathered_spills_are_not_taken_for_another_simulations_steps(cluster):
    taps = lose_stagers_after_three_steps(cluster, 1, "--spill-dir", "node", seed=1)
    Path("go").touch()
    finish_all(taps)
    Path("node").rename("gathered")
    cluster.run(
        "run", "-o", "out", "--append", "--", cluster.simulation, "seed=2", "start=3", "steps=3"
    )
    shutil.copytree("gathered", "copy")
    assert "stored 3 steps" in cluster.run("recover", "out", "--spill-dir", "gathered")
    # The same blocks again are recognised, even one that has been removed on purpose.
    cluster.run("rm", "out", "--steps", "8")
    assert "stored 0 steps" in cluster.run("recover", "out", "--spill-dir", "copy")
    assert not spill_files("gathered") and not spill_files("copy")
    assert cluster.steps() == whole(range(3), seed=1) + whole([3, 4, 5], seed=2) + whole(
        [3, 4], seed=1
    )


@pytest.mark.parametrize("point", ["remove", "fsync"])
def test_a_recovery_that_is_killed_stores_no_step_twice(cluster, point):
    taps = lose_stagers_after_three_steps(cluster, 2)
    Path("go").touch()
    finish_all(taps)
    shutil.rmtree("out/.live")
    cluster.inject("jitstager-tools", 0, point, "kill")
    cluster.run("recover", "out", status=-signal.SIGKILL)
    Path("fault").unlink()
    # The kill may also have come before the step's line in the journal.
    lines = Path("out/journal").read_text().splitlines(keepends=True)
    Path("out/journal").write_text("".join(line for line in lines if '"step":3' not in line))
    cluster.run("recover", "out")
    assert cluster.steps() == whole(range(6))
    assert not spill_files()


@pytest.mark.parametrize("before, after", [(2, 4), (3, 2)])
def test_a_restart_on_other_ranks_is_recovered(cluster, before, after):
    taps = lose_stagers_after_three_steps(cluster, before)
    Path("go").touch()
    finish_all(taps)
    finish_all(cluster.taps(after, start=6, steps=5))
    assert "stored 8 steps; 0 are incomplete" in cluster.run("recover", "out")
    assert cluster.steps() == whole(range(11))


def restart_whose_ranks_number_their_steps_differently(cluster, **simulation):
    """Rank 1 is killed before it spills, so only rank 0 finds files of the first simulation."""
    first = lose_stagers_after_three_steps(cluster, 2, seed=1)
    first[1].end()
    Path("go").touch()
    finish_all(first[:1])
    return cluster.taps(2, seed=2, start=3, steps=4, **simulation)


def test_ranks_of_two_simulations_are_never_mixed_in_a_step(cluster):
    finish_all(restart_whose_ranks_number_their_steps_differently(cluster))
    assert "stored 4 steps; 3 are incomplete" in cluster.run("recover", "out")
    assert cluster.steps() == whole(range(3), seed=1) + whole(range(3, 7), seed=2)


def test_new_stagers_give_such_ranks_one_numbering(cluster):
    second = restart_whose_ranks_number_their_steps_differently(cluster, hold=1)
    wait_for_all(second, "holding")
    stagers = cluster.stage("--append")
    wait_until(lambda: len(list(Path("out").glob("*.h5"))) == 7)
    Path("close").touch()
    finish_all(second)
    assert stagers.finish() == 0, stagers.log()
    cluster.run("recover", "out")
    assert cluster.steps() == whole(range(3), seed=1) + whole(range(3, 7), seed=2)
    assert len(spill_files()) == 3


def test_recover_beside_live_taps_stops_where_one_of_them_has_yet_to_spill(cluster):
    stagers = cluster.stage(*QUICK)
    early = cluster.tap(rank=0, ranks=2, pause=3, go="early", hold=1)
    late = cluster.tap(rank=1, ranks=2, pause=3, go="late")
    wait_for_all([early, late], "paused")
    stagers.end()
    Path("early").touch()
    early.wait_for("holding")
    assert "3 steps are left for later" in cluster.run("recover", "out")
    assert cluster.listing()["gaps"] == []
    Path("late").touch()
    Path("close").touch()
    finish_all([early, late])
    cluster.run("recover", "out")
    assert cluster.steps() == whole(range(6))


def test_a_launcher_leaves_its_run_to_stagers_that_have_taken_it_over(cluster):
    launcher = cluster.launch("run", "-o", "out", "--", cluster.simulation, "pause=3", "hold=1")
    launcher.wait_for("paused")
    cluster.start("kill", "-KILL", *launcher.find("jitstager-stage")).finish()
    launcher.wait_for("the stagers have ended")
    cluster.stage("--append")
    keeper = cluster.tap(stream="keeper", pause=1, go="never")
    keeper.wait_for("paused")
    Path("go").touch()
    wait_until(Path("out/atoms_000005.h5").exists)
    Path("close").touch()
    assert launcher.finish() == 1
    assert "is left for that" in launcher.log()
    assert Path("out/.live/contact").exists()
    assert cluster.steps("--stream", "atoms") == whole(range(6))


def test_every_step_that_a_full_disk_loses_is_a_gap(cluster):
    script = """
        mkdir out && mount -t tmpfs -o size=1m none out
        "$0" run -o out -- "$1" steps=40 records=5000 flush=1 && exit 9
        "$0" ls out --json > full.json
        mount --options-mode ignore -o remount,size=20m out
        "$0" recover out
        "$0" ls out --json > roomy.json
        ls out > names
    """
    unshare = ("unshare", "--map-root-user", "--mount", "sh", "-ec", script)
    process = cluster.start(*unshare, cluster.command, cluster.simulation)
    assert process.finish() == 0, process.log()
    for name in ("full.json", "roomy.json"):
        listing = json.loads(Path(name).read_text())
        assert len(listing["gaps"]) > 20
        accounted = [(one["step"], one["timestep"]) for one in listing["steps"] + listing["gaps"]]
        assert sorted(accounted) == [(step, step) for step in range(40)]
    assert ".lost" not in Path("names").read_text()


def test_timesteps_that_go_back_without_rewind_are_warned_of(cluster):
    def launch(start, *options):
        simulation = (cluster.simulation, f"start={start}", "steps=3")
        return cluster.run("run", "-o", "out", "--append", *options, "--", *simulation)

    assert "--rewind" not in launch(0) + launch(3)
    assert "begins again at timestep 5, but is already stored up to timestep 5" in launch(5)
    assert "begins again" not in launch(6, "--rewind")


def job(name):
    """The shell command that gives a tap the environment of a rank under Open MPI."""
    return f"export OMPI_COMM_WORLD_SIZE=2 PMIX_NAMESPACE={name}"


def test_two_jobs_that_open_a_stream_together_are_not_mixed(cluster):
    stagers = cluster.stage()
    first = [cluster.tap(job("a"), rank=0, ranks=2, seed=1, hold=1)]
    wait_until(lambda: "rank 1 to open" in cluster.run("status", "out"))
    second = [cluster.tap(job("b"), rank=rank, ranks=2, seed=2) for rank in (1, 0)]
    finish_all(second)
    first.append(cluster.tap(job("a"), rank=1, ranks=2, seed=1))
    Path("close").touch()
    finish_all(first)
    assert stagers.finish() == 0 and "mix" not in stagers.log(), stagers.log()
    cluster.run("recover", "out")
    assert cluster.steps() == whole(range(6), seed=1) + whole(range(6), seed=2)


def test_stagers_say_when_they_cannot_tell_two_jobs_apart(cluster):
    stagers = cluster.stage()
    cluster.tap(rank=0, ranks=2, seed=1, hold=1)
    cluster.tap(rank=0, ranks=2, seed=2, hold=1)
    stagers.wait_for("give each simulation a JITSTAGER_JOB of its own")


def test_recover_does_not_join_the_ranks_of_two_jobs(cluster):
    cluster.stage(*QUICK).end()
    taps = [
        cluster.tap(f"export JITSTAGER_JOB={rank}", rank=rank, ranks=2, seed=rank)
        for rank in range(2)
    ]
    finish_all(taps)
    assert "stored 0 steps; 12 are incomplete" in cluster.run("recover", "out")
    assert len(spill_files()) == 12


def second_writer_beside_a_paused_first(cluster, shell, **first):
    """The second is turned away after the first's step 1, and makes timesteps 100 to 104."""
    stagers = cluster.stage()
    tap = cluster.tap(seed=1, pause=2, **first)
    tap.wait_for("paused")
    assert cluster.tap(shell, seed=2, start=100, steps=5).finish() == 0
    Path("go").touch()
    finish_all([tap])
    assert stagers.finish() == 0, stagers.log()


def test_a_second_writers_steps_are_recovered_in_order(cluster):
    second_writer_beside_a_paused_first(cluster, "", steps=4)
    cluster.run("recover", "out")
    steps = cluster.listing()["steps"]
    assert [step["timestep"] for step in steps] == [0, 1, 2, 3, 100, 101, 102, 103, 104]
    assert [step["step"] for step in steps] == list(range(9))


def test_steps_that_a_second_writer_loses_are_gaps(cluster):
    second_writer_beside_a_paused_first(cluster, "trap '' XFSZ; ulimit -f 1", steps=12)
    assert "has dropped steps" in cluster.run("ls", "out")
    assert "5 steps of 'atoms' are lost" in cluster.run("recover", "out")
    gaps = [(gap["step"], gap["timestep"]) for gap in cluster.listing()["gaps"]]
    assert gaps == [(12 + i, 100 + i) for i in range(5)]
    assert cluster.steps() == whole(range(12), seed=1)


def test_steps_cooked_out_of_reach_of_a_new_launch_keep_their_operator(cluster):
    options = ("-e", "x < 1", "--placement", "tap", "--when-late", "wait")
    (tap,) = lose_stagers_after_three_steps(cluster, 1, *options)
    tap.send_signal(signal.SIGSTOP)
    cluster.stage("--append", "-e", "x < 2").end()
    shutil.rmtree("out/.live")
    Path("go").touch()
    tap.send_signal(signal.SIGCONT)
    finish_all([tap])
    assert "step 3 of 'atoms' keeps operator 1" in cluster.run("recover", "out")
    assert [len(rows) for _, rows in cluster.steps()] == [1] * 6
    assert not spill_files()
