"""A frozen process or a dead disk holds nobody up for ever, and loses nothing."""

import json
import os
import signal
from pathlib import Path

import pytest
from processes import finish_all, wait_for_all, wait_until, whole

STAGER = "jitstager-stage"
QUICK = ("--connect-timeout", 3)
TWO_RANKS = '"$0" ranks=2 rank=1 "$@" & "$0" ranks=2 "$@"; wait'


def launch_two_ranks(cluster, stagers, *arguments):
    """Returns the launcher once it has stored two steps. The simulation then waits for `go`."""
    simulation = ("sh", "-c", TWO_RANKS, cluster.simulation, "pause=2", *arguments)
    launcher = cluster.launch("run", "-o", "out", "--stagers", stagers, *QUICK, "--", *simulation)
    launcher.wait_for("paused", 2)
    return launcher


@pytest.mark.parametrize(
    "rank, point",
    [(1, "MPI_Iprobe"), (1, "pwrite"), (2, "fsync"), (0, "pwrite"), (0, "rename")],
)
def test_taps_spill_and_stagers_end_when_one_stager_freezes(cluster, rank, point):
    stagers = cluster.stage(*QUICK, stagers=3)
    taps = cluster.taps(3, pause=2)
    wait_for_all(taps, "paused")
    cluster.inject(STAGER, rank, point, "freeze")
    Path("go").touch()
    finish_all(taps)
    assert stagers.finish() != 0
    assert f"stager {rank} has been silent" in stagers.log()
    cluster.run("recover", "out")
    assert cluster.steps() == whole(range(6))
    assert not Path("out/spill").exists()


@pytest.mark.parametrize("stagers, rank", [(2, 1), (2, 0), (1, 0)])
def test_a_launcher_gives_a_frozen_stager_up_and_stores_the_spill(cluster, stagers, rank):
    launcher = launch_two_ranks(cluster, stagers)
    cluster.inject(STAGER, rank, "pwrite", "freeze")
    Path("go").touch()
    assert launcher.finish() == 1
    assert cluster.steps() == whole(range(6))


def test_a_launcher_ends_when_a_stagers_disk_hangs(cluster):
    launcher = launch_two_ranks(cluster, 2)
    cluster.inject(STAGER, 1, "fsync", "hang")
    Path("go").touch()
    assert launcher.finish() == 1
    assert "the stagers have made no progress for 3 s" in launcher.log()
    assert "check the disk" in launcher.log()
    assert cluster.steps() == whole(range(6))


def test_a_stager_that_thaws_is_used_again(cluster):
    launcher = launch_two_ranks(cluster, 2, "hold=1")
    frozen = launcher.find(STAGER, 1)[0]
    os.kill(frozen, signal.SIGSTOP)
    Path("go").touch()
    launcher.wait_for("holding", 2)
    wait_until(lambda: "stager 1 has been silent" in cluster.run("status", "out"))
    assert "nothing has changed" in cluster.run("rm", "out", "--steps", "0", status=1)
    os.kill(frozen, signal.SIGCONT)
    wait_until(lambda: cluster.listing()["spilled_steps"] == 0)
    Path("close").touch()
    launcher.finish()
    assert cluster.steps() == whole(range(6))
    assert {step["transport"] for step in cluster.listing()["steps"]} == {"mapped"}


@pytest.mark.parametrize("rank", [0, 1])
def test_rm_and_sigterm_end_beside_a_frozen_stager(cluster, rank):
    launcher = launch_two_ranks(cluster, 2)
    os.kill(launcher.find(STAGER, rank)[0], signal.SIGSTOP)
    removal = cluster.launch("rm", "out", "--steps", "0")
    if rank == 0:
        assert removal.finish() == 1
    launcher.terminate()
    assert launcher.finish() == 1
    assert removal.finish() == 1


def test_a_command_gives_up_on_stagers_that_make_no_progress(cluster):
    launch_two_ranks(cluster, 1)
    cluster.inject(STAGER, 0, "fsync", "hang")
    assert "no progress" in cluster.run("rm", "out", "--steps", "0", status=1)


def test_a_launcher_ends_when_a_stager_freezes_as_mpi_starts(cluster):
    cluster.inject(STAGER, 1, "MPI_Init_thread", "freeze")
    said = cluster.run("run", "-o", "out", "--stagers", 2, *QUICK, "--", "true", status=1)
    assert "MPI has waited" in said


def test_apply_names_a_frozen_worker_and_can_be_resumed(cluster):
    cluster.run("run", "-o", "raw", "--", cluster.simulation)
    cluster.inject("jitstager-apply", 1, "pwrite", "freeze")
    job = ("apply", "raw", "-o", "out", "--workers", 1, *QUICK)
    assert "rank 1 has been silent" in cluster.run(*job, status=1)
    Path("fault").unlink()
    cluster.run(*job)
    assert cluster.steps() == whole(range(6))


def test_a_job_that_is_suspended_as_a_whole_goes_on(cluster):
    stagers = cluster.stage(*QUICK, "--on-tap-loss", "wait", stagers=2)
    taps = cluster.taps(2, pause=2, hold=1)
    wait_for_all(taps, "paused")
    for pid in stagers.find(STAGER):
        os.kill(pid, signal.SIGSTOP)
    Path("go").touch()
    wait_for_all(taps, "holding")
    for pid in stagers.find(STAGER):
        os.kill(pid, signal.SIGCONT)
    wait_until(lambda: cluster.listing()["spilled_steps"] == 0)
    Path("close").touch()
    assert stagers.finish() == 0, stagers.log()
    assert "has been silent" not in stagers.log()
    assert cluster.steps() == whole(range(6))


def test_progress_on_another_stream_does_not_keep_a_tap_waiting(cluster):
    cluster.stage(*QUICK, "--keep-last", 2, stagers=2)
    busy = cluster.tap(stream="busy", steps=10**9, flush=1)
    late = cluster.tap(rank=1, ranks=2, pause=1)
    early = cluster.tap(rank=0, ranks=2, pause=1, go="early")
    wait_for_all([early, late], "paused")

    def waits_for():
        streams = json.loads(cluster.run("status", "out", "--json"))["streams"]
        return next(stream for stream in streams if stream["stream"] == "atoms")["waiting_for"]

    wait_until(lambda: waits_for() == "rank 0 to end step 1")
    Path("early").touch()
    finish_all([early])
    assert "no progress for 3 s, as they wait for rank 1 to end step 1" in early.log()
    assert busy.poll() is None and "warning" not in busy.log()


def test_a_tap_that_waits_for_a_slow_disk_is_not_taken_for_lost(cluster):
    stagers = cluster.stage(*QUICK, "--when-full", "spill", "--tap-memory", 1)
    tap = cluster.tap(pause=1, steps=3)
    tap.wait_for("paused")
    # Step 1 fills the tap, so it spills step 2, and that takes longer than the timeout.
    cluster.inject("simulation", 0, "rename", 5)
    os.kill(stagers.pid, signal.SIGSTOP)
    Path("go").touch()
    tap.wait_for("ended 2")
    os.kill(stagers.pid, signal.SIGCONT)
    finish_all([tap])
    assert stagers.finish() == 0, stagers.log()
    assert cluster.steps() == whole(range(3))


def test_a_tap_that_cannot_even_number_its_steps_says_why_and_closes(cluster):
    cluster.stage(*QUICK).end()
    tap = cluster.tap(pause=0)
    tap.wait_for("paused")
    Path("out/spill").symlink_to("spill")
    Path("go").touch()
    assert tap.finish() == 0
    assert "is dropped, as it could not be spilled" in tap.log()
    assert "Too many levels of symbolic links" in tap.log()
