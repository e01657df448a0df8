"""Trouble with the compiler delays a step, and never changes what it holds."""

import os
import signal
from pathlib import Path

import pytest
from processes import expected_rows, finish_all, state_of, wait_until

VETTER = "jitstager-vet"


def filtered(timesteps, keep):
    return [(t, [row for row in expected_rows(t) if keep(row[1])]) for t in timesteps]


@pytest.mark.parametrize("trouble", [signal.SIGSTOP, signal.SIGKILL])
def test_a_vetter_that_stalls_or_dies_is_replaced(cluster, trouble):
    stagers = cluster.stage("-e", "x < 2", "--placement", "stager")
    tap = cluster.tap(pause=3)
    tap.wait_for("paused")
    vetter = stagers.find(VETTER)[0]
    os.kill(vetter, trouble)
    cluster.run("swap", "out", "-e", "x < 5")
    assert not state_of(vetter)  # So it cannot answer late.
    cluster.run("swap", "out", "-e", "x > 15")
    Path("go").touch()
    finish_all([tap])
    assert stagers.finish() == 0
    assert cluster.steps() == filtered([0, 1, 2], lambda x: x < 2) + filtered(
        [3, 4, 5], lambda x: x > 15
    )


def test_a_compilation_that_stalls_is_made_again(cluster):
    stagers = cluster.stage("-e", "x < 2", "--placement", "stager")
    cluster.inject(VETTER, 0, "setitimer", "freeze")
    tap = cluster.tap()
    wait_until(lambda: any(state_of(pid)[:1] == ["T"] for pid in stagers.find(VETTER)))
    Path("fault").unlink()
    finish_all([tap])
    assert stagers.finish() == 0
    assert cluster.steps() == filtered(range(6), lambda x: x < 2)


@pytest.mark.parametrize("placement", ["tap", "stager"])
def test_steps_wait_in_spill_files_while_every_compilation_is_killed(cluster, placement):
    stagers = cluster.stage("-e", "x < 2", "--placement", placement, "--when-late", "wait")
    cluster.inject(VETTER, 0, "setitimer", "kill")
    finish_all([cluster.tap()])
    assert stagers.finish() == 1
    assert "through no fault of the snippet" in stagers.log()
    assert "through no fault of the snippet" in cluster.run("recover", "out", status=1)
    assert cluster.listing()["steps"] == []
    Path("fault").unlink()
    cluster.run("recover", "out")
    assert cluster.steps() == filtered(range(6), lambda x: x < 2)


def test_a_cache_entry_under_another_kernels_name_is_not_run(cluster):
    def launch(expression):
        options = ("-e", expression, "--when-late", "wait", "--placement", "tap")
        cluster.run("run", "-o", "out", "--overwrite", *options, "--", cluster.simulation)
        return {path: path.read_bytes() for path in Path("cache").glob("*.kernel")}

    other = max(launch("x < 2").values(), key=len)
    for path in launch("x > 15"):
        path.write_bytes(other)
    launch("x > 15")
    assert cluster.steps() == filtered(range(6), lambda x: x > 15)
