"""--histogram and --binned-mean under a WEIGHT, and over no records, against numpy."""

from pathlib import Path

import numpy as np
import pytest
from dumps import read_run, write_dump

BINS = ["--histogram", "x=0:1:5", "--binned-mean", "v,x=0:1:5"]
FILTER = "FILTER bool f(record r) { return r.v > 0.2; }\n"


@pytest.fixture
def kept(jitstager):
    """Writes in.dump, and gives the columns of the records that FILTER keeps."""
    columns = np.random.default_rng(3).uniform(-0.1, 1.1, (3, 500))
    frame = dict(zip("xvw", columns, strict=True))
    write_dump("in.dump", [frame])
    return {name: values[frame["v"] > 0.2] for name, values in frame.items()}


@pytest.mark.parametrize(
    "source, command",
    [
        (
            "WEIGHT double w(record r) { return scale * r.w; }",
            ["replay", "--taps=3", "--stagers=2"],
        ),
        ("WEIGHT FIELD double w(record r) { return scale * r.w; }", ["apply"]),
    ],
)
def test_bins_are_weighted(jitstager, kept, source, command):
    Path("a.c").write_text(f"PARAM double scale = 1;\n{FILTER}{source}")
    jitstager(*command, "in.dump", "-f", "a.c", "--set", "scale=4", *BINS, "-o", "out")
    (step,) = read_run("out")
    weights = np.maximum(4 * kept["w"], 0)
    counts, sums, products = (
        np.histogram(kept["x"], 5, (0, 1), weights=each)[0]
        for each in (None, weights, weights * kept["v"])
    )
    np.testing.assert_array_equal(step["binned/x/counts"], counts)
    np.testing.assert_allclose(step["binned/x/weights"], sums, rtol=1e-12)
    np.testing.assert_allclose(step["binned/x/mean_v"], products / sums, rtol=1e-12)
    assert step["binned/x/outside_weights"] == pytest.approx(weights.sum() - sums.sum())


@pytest.mark.parametrize(
    "source, fields",
    [("", "x,v"), ("FIELD double w(record r) { return 2 * r.w; }", "x,v,w")],
)
def test_a_weight_that_the_stored_columns_do_not_give_is_named(jitstager, kept, source, fields):
    Path("a.c").write_text(f"{FILTER}WEIGHT double weight(record r) {{ return r.w; }}\n{source}")
    options = ["-f", "a.c", "--fields", fields, *BINS, "-o", "out"]
    assert "WEIGHT, which reads 'w'" in jitstager("apply", "in.dump", *options, status=2)
    assert read_run("out")[0]["x"].tolist() == kept["x"].tolist()


def test_a_snippet_may_have_a_weight_of_another_kind(jitstager, kept):
    Path("a.c").write_text(f"static const double WEIGHT = 2;\n{FILTER}")
    jitstager("apply", "in.dump", "-f", "a.c", *BINS, "-o", "out")
    (step,) = read_run("out")
    assert "binned/x/weights" not in step
    assert step["binned/x/counts"].tolist() == np.histogram(kept["x"], 5, (0, 1))[0].tolist()


def test_no_records_give_no_range(jitstager, kept):
    jitstager("apply", "in.dump", "-e", "v > 9", "--histogram=v=4", *BINS, "-o", "out")
    (step,) = read_run("out")
    assert np.isnan(step["binned/v/edges_0"]).all() and np.isnan(step["binned/x/mean_v"]).all()
    assert (step["binned/x/edges_0"][-1], step["binned/x/counts"].tolist()) == (1, [0] * 5)
