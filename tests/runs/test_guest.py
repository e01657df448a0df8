"""The tap does the simulation no harm, however that has been started."""

from pathlib import Path

import pytest
from processes import expected_rows, finish_all, whole

IN_THE_TAP = ("--placement", "tap", "--when-late", "wait")
SMALL = [(t, [row for row in expected_rows(t) if row[1] < 2]) for t in range(6)]


@pytest.mark.parametrize("transport", ["auto", "fabric", "file"])
def test_closed_standard_descriptors_do_not_become_the_taps(cluster, transport):
    shell = ("sh", "-c", 'exec "$0" steps=20 <&- >&- 2>&-', cluster.simulation)
    cluster.run("run", "-o", "out", "--transport", transport, "--", *shell)
    assert cluster.steps() == whole(range(20))


def test_a_launcher_works_with_its_own_descriptors_closed(cluster):
    script = 'exec "$0" run -o out -e "x < 2" -- "$1" <&- >&- 2>&-'
    assert cluster.start("sh", "-c", script, cluster.command, cluster.simulation).finish() == 0
    assert cluster.steps() == SMALL
    cluster.run("verify", "out")


def test_a_forked_child_leaves_its_parents_tap_alone_and_may_open_its_own(cluster):
    said = cluster.run(
        "run", "-o", "out", "-e", "x < 2", *IN_THE_TAP, "--", cluster.simulation, "fork=2"
    )
    assert "child: begin 1, active 0, close 0" in said
    assert cluster.steps("--stream", "atoms") == cluster.steps("--stream", "child") == SMALL


LARGE_FRAME = """FILTER bool f(record r) {
  double a[32000];
  a[r.id % 32000] = r.x;
  return a[(r.id + 32000 * step.index) % 32000] < 2;
}
"""


@pytest.mark.parametrize(
    "shell, stack, placement",
    [("", 32768, "tap"), ("ulimit -s 128", 0, "tap"), ("ulimit -s 256", 0, "stager")],
)
def test_the_largest_snippet_runs_on_a_small_stack(cluster, shell, stack, placement):
    Path("large.c").write_text(LARGE_FRAME)
    options = ("-f", "large.c", "--when-late", "wait", "--placement", placement)
    limited = ("sh", "-c", f'{shell}\nexec "$@"', "sh")
    launch = (cluster.command, "run", "-o", "out", *options, "--")
    simulation = (cluster.simulation, f"stack={stack}")
    words = launch + limited if placement == "tap" else limited + launch
    process = cluster.start(*words, *simulation)
    assert process.finish() == 0, process.log()
    assert cluster.steps() == SMALL
    assert {step["placement"] for step in cluster.listing()["steps"]} == {placement}


def test_no_limit_on_memory_lets_the_tap_end_the_simulation(cluster):
    stagers = cluster.stage(
        "-e", "x < 2", *IN_THE_TAP, "--on-tap-loss", "wait", "--connect-timeout", 10
    )
    cluster.tap(stream="keeper", pause=0).wait_for("paused")
    limits = [f"-v {megabytes}000" for megabytes in (*range(20, 200, 12), *range(200, 700, 47))]
    limits += ["-d 40000", "-d 100000", "-v 1000000", "-v 4000000"]
    names = {limit: limit.replace(" ", "").lstrip("-") for limit in limits}
    for first in range(0, len(limits), 3):
        taps = [
            cluster.tap(
                f"ulimit {limit}; export JITSTAGER_CACHE={names[limit]}", stream=names[limit]
            )
            for limit in limits[first : first + 3]
        ]
        for tap in taps:
            assert tap.finish() == 0 and "done" in tap.log(), tap.args + [tap.log()]
    finish_all(taps[-1:])
    assert "sent its block raw: the compiler needs 1.5 GiB of room" in stagers.log()
    placements = {step["stream"]: step["placement"] for step in cluster.listing()["steps"]}
    assert (placements["v1000000"], placements["v4000000"]) == ("stager", "tap")
    assert cluster.steps("--stream", "v1000000") == cluster.steps("--stream", "v4000000") == SMALL
