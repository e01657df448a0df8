import os
import subprocess
import sys
import threading
import tracemalloc
from pathlib import Path

import jitstager as js
import numba
import numpy as np
import pandas as pd
import pytest
from conftest import ROOT
from dumps import read_run

pytestmark = pytest.mark.usefixtures("jitstager")


def test_arrays_of_every_shape_and_type_come_back():
    structs = np.zeros(5, [("tag", "S3"), ("id", "<i4"), ("v", "f4", (2,)), ("w", ">f8")])
    structs["tag"], structs["id"], structs["w"] = b"abc", range(5), np.arange(5) / 3
    structs["v"] = np.arange(10).reshape(5, 2)
    table = np.arange(30.0).reshape(10, 3)
    loose = {
        "x,y,z": table[::-2],
        "flag": table[:5, 0] > 4,
        "element": np.array(["Cu", "Å", "", "Fe", "H"]),
        "constant": 2.5,
        "listed": [1, 2, 3, 4, 5],
    }
    frame = pd.DataFrame({"id": np.arange(2, dtype="u2"), "name": ["a", "b"]})
    with js.launch("out"), js.Tap() as tap:
        tap.put(0, structs)
        box = js.Box([0, 0, 0], [30, 31, 32], "pp pp fs")
        tap.put(10, loose, time=1.5, box=box, units="metal", attributes={"dt": 0.5, "who": "me"})
        tap.put(20, frame, arrays={"c": table[::2], "f": table.T, "one": 7})
        tap.put(30, {"x": table[:0, 0]}, arrays={"part": js.Slab([1.0, 2.0], [4], [1])})

    first, second, third, fourth = js.open("out")
    assert list(first) == ["tag", "id", "v[1]", "v[2]", "w"]
    assert first["tag"].tolist() == ["abc"] * 5
    assert (first["v[2]"].dtype, first["v[2]"].tolist()) == (np.float32, [1, 3, 5, 7, 9])
    assert first["w"].tolist() == structs["w"].tolist()
    assert (first.time, first.box) == (None, None)
    assert second["y"].tolist() == read_run("out")[1]["y"].tolist() == table[::-2, 1].tolist()
    for name in ("flag", "element", "constant", "listed"):
        assert (second[name] == loose[name]).all()
    assert (second.timestep, second.time, second.units) == (10, 1.5, "metal")
    assert (second.box["hi"], second.box["boundary"]) == ([30, 31, 32], "pp pp fs")
    assert second.attributes == {"dt": 0.5, "who": "me"}
    pd.testing.assert_frame_equal(third.to_pandas(), frame)
    np.testing.assert_array_equal(third.array("c"), table[::2])
    np.testing.assert_array_equal(third.array("f"), table.T)
    assert third.array("one").tolist() == [7]
    assert fourth.count == 0
    np.testing.assert_array_equal(fourth.array("part"), [np.nan, 1, 2, np.nan])


def test_strided_and_structured_arrays_are_not_copied_beside_numba():
    structs = np.zeros(1_000_000, [("id", "i8"), ("pos", "f8", (3,))])
    structs["id"] = numba.njit(lambda n: np.arange(n))(len(structs))
    with js.launch("out", "id < 10", when_late="wait"), js.Tap() as tap:
        tracemalloc.start()
        tap.put(0, structs[::2])
        _, peak = tracemalloc.get_traced_memory()
        tracemalloc.stop()
    assert peak < 100_000
    assert js.open("out")[0]["id"].tolist() == [0, 2, 4, 6, 8]


def test_other_threads_run_while_a_tap_waits():
    """The tap waits for features that need the other rank's step, from another Python thread."""
    options = {"when_late": "wait", "placement": "tap", "connect_timeout": 20}
    with js.launch("out", "x > global_mean(x)", **options):
        taps = [js.Tap(rank=rank, ranks=2) for rank in range(2)]
        began = threading.Event()

        def ahead():
            taps[0].put(0, {"x": [1.0]})
            began.set()
            taps[0].put(1, {"x": [5.0]})

        thread = threading.Thread(target=ahead)
        thread.start()
        began.wait()
        taps[1].put(0, {"x": [3.0]})
        taps[1].put(1, {"x": [0.0]})
        thread.join()
    last = js.open("out")[-1]
    assert (last["x"].tolist(), last.provenance["placement"]) == ([5], "tap")


def test_a_run_is_steered_and_followed():
    source = "PARAM double cut = 6;\nFILTER bool f(record r) { return r.x > cut; }\n"
    x = {"x": np.arange(10.0)}
    with js.launch("out", source=source + "HISTOGRAM(rest, x, 0, 10, 2);", stagers=2):
        tap = js.Tap()
        steps = js.subscribe("out", "x < top", set={"top": 9}, fields=["x"], timeout=60)
        tap.put(0, x)
        assert next(steps)["x"].tolist() == [7, 8]
        assert js.set("out", cut=-1) == [{"stream": "atoms", "version": 2, "first_step": 1}]
        tap.put(1, x)
        with pytest.raises(js.SnippetError, match="undeclared identifier 'cutt'") as refusal:
            js.swap("out", source=source.replace("> cut", "> cutt"))
        assert (refusal.value.line, refusal.value.column) == (2, 40)
        assert "r.x > cutt" in refusal.value.diagnostics
        js.swap("out", "-x > -2")
        tap.put(2, x)
        tap.flush()
        assert js.status("out")["streams"][0]["operator"] == 3
    assert [step.count for step in steps] == [9, 2]
    assert "JITSTAGER_OUT" not in os.environ

    run = js.open("out")
    assert [step.provenance["parameters"] for step in run[:2]] == [{"cut": "6"}, {"cut": "-1"}]
    assert run.step(2).provenance["operator"]["source"] == "-x > -2"
    assert run[0].histograms["rest"]["counts"].tolist() == [5, 2]
    assert run.to_pandas().groupby("timestep").size().tolist() == [3, 10, 2]
    with pytest.raises(js.Error, match="no run is live"):
        js.status("out")


@pytest.mark.parametrize(
    "records, cause",
    [
        ({"x": [1.0], "y": [1.0, 2.0]}, "differ in length"),
        ({"x y": [1.0]}, "cannot be a name"),
        ({"x": [1j]}, "complex128"),
        ({"x,y": np.zeros((2, 3))}, r"shape \(2, 3\)"),
        ({"x": np.ma.masked_array([1.0], [True])}, "masked"),
        ({"x": ["a" * 33]}, "over 32 bytes"),
        (np.zeros(3), "needs a name"),
        ([1.0, 2.0], "needs a name"),
        (pd.Series([1.0, 2.0], name="x"), "needs a name"),
    ],
)
def test_a_wrong_step_raises_and_becomes_a_gap(records, cause):
    with pytest.raises(js.Error, match="cannot be stored"), js.launch("out"), js.Tap() as tap:
        with pytest.raises(js.UsageError, match=cause):
            tap.put(0, records)
        tap.put(1, {"x": [1.0]})
    run = js.open("out")
    assert ([gap["step"] for gap in run.gaps], [step.index for step in run]) == ([0], [1])


@pytest.mark.parametrize(
    "wrong", [{"timestep": 0.0}, {"time": "a"}, {"box": [1, 2, 3]}, {"attributes": {"a": [1]}}]
)
def test_a_wrong_argument_on_one_rank_costs_only_its_step(wrong):
    with pytest.raises(js.Error, match="cannot be stored"), js.launch("out"):
        taps = [js.Tap(rank=rank, ranks=2) for rank in range(2)]
        taps[0].put(0, {"x": [1.0]})
        with pytest.raises(js.UsageError):
            taps[1].put(**{"timestep": 0, "records": {"x": [1.0]}} | wrong)
        for tap in taps:
            tap.put(1, {"x": np.ones(1, ">f2")})
    assert [(step.index, step["x"].tolist()) for step in js.open("out")] == [(1, [1, 1])]


def test_a_step_without_columns_leaves_a_frames_ids_exact():
    with js.launch("out"), js.Tap() as tap:
        tap.put(0, {"id": [2**60 + 1]}, attributes={"a": np.nan})
        tap.put(1, {})
    assert js.open("out").to_pandas()["id"].tolist() == [2**60 + 1]
    assert np.isnan(js.open("out")[0].attributes["a"])


def test_a_launch_that_is_refused_raises_before_its_block():
    with pytest.raises(js.SnippetError, match="expected expression"), js.launch("out", "x >"):
        pytest.fail("it started")
    with pytest.raises(js.UsageError, match="--stagers"), js.launch("out", stagerz=2):
        pytest.fail("it started")
    with pytest.raises(js.UsageError, match="no run at"):
        js.open("out")
    with pytest.raises(TimeoutError):
        next(js.subscribe("out", timeout=0.01))


def test_outside_a_run_a_tap_does_nothing_and_a_closed_one_refuses():
    with js.Tap() as tap:
        assert not tap.active
        tap.put(0, {"x": [1.0]})
    with pytest.raises(js.UsageError, match="closed"):
        tap.put(1)


def test_every_released_sample_opens(jitstager):
    journals = sorted((ROOT / "tests/formats/samples").rglob("journal"))
    assert len(journals) >= 3
    for out in (journal.parent for journal in journals):
        run = js.open(out)
        assert [step.count for step in run] == [step["records_out"] for step in run.summaries] != []
        jitstager("report", out, "--html", "page.html", "--trace", "trace.json")


UNDER_MPI = """
import numpy as np
from mpi4py import MPI
import jitstager

comm = MPI.COMM_WORLD
with jitstager.launch("out", "x > global_mean(x)", comm=comm, stagers=2):
    jitstager.Tap(comm=comm).put(0, {"x": comm.rank * 10 + np.arange(10.0)})
shares = comm.allgather([step.count for step in jitstager.subscribe("out", comm=comm)])
assert shares == [[5], [5], [5]], shares
"""


def test_a_launch_is_collective_under_mpi4py(cluster):
    Path("job.py").write_text(UNDER_MPI)
    subprocess.run([*cluster.job(3), sys.executable, "job.py"], check=True, timeout=240)
    assert read_run("out")[0]["x"].tolist() == list(range(15, 30))
