"""Global features against numpy and exact arithmetic."""

import itertools
import json
import math
import statistics
from fractions import Fraction
from pathlib import Path

import numpy as np
import pyroaring
import pytest
from dumps import read_run, write_dump


def quantile(values, level, weights=None):
    return np.quantile(values, level, method="inverted_cdf", weights=weights)


def previous(frames):
    """Each frame, with the one whose features it uses."""
    return zip(frames, [frames[0], *frames[:-1]], strict=True)


@pytest.fixture
def replay(jitstager):
    def run(dump, snippet, *options):
        if not snippet.startswith("builtin:"):
            Path("snippet.c").write_text(snippet)
            snippet = "snippet.c"
        jitstager("replay", dump, "-f", snippet, "-o", "out", "--overwrite", *options)
        return read_run("out")

    return run


@pytest.mark.parametrize(
    "options",
    [
        ["--taps", 3, "--stagers", 2],
        ["--taps", 2, "--placement", "stager"],
        ["--taps", 4, "--transport", "file"],
        ["--taps", 2, "--features", "same-step"],
    ],
)
def test_the_top_percent_of_a_melt_is_numpys(jitstager, melt, options):
    dump, frames = melt
    arguments = ["-e", "c_pe > global_quantile(c_pe, 0.99)"]
    jitstager("replay", dump, *arguments, "-o", "out", *options)
    same_step = "same-step" in options
    kept = 0
    for step, (frame, before) in zip(read_run("out"), previous(frames), strict=True):
        cut = quantile((frame if same_step else before)["c_pe"], 0.99)
        assert step["summary"]["features_used"] == {"global_quantile(c_pe, 0.99)": cut}
        np.testing.assert_array_equal(step["id"], frame["id"][frame["c_pe"] > cut])
        kept += len(step["id"])
    mode = options[-2:] if same_step else []
    checked = json.loads(jitstager("check", *arguments, "--on", dump, "--json", *mode))
    assert checked["streams"][0]["records_out"] == kept


LEVELS = [0, 0.001, 0.07, 0.5, 0.99, 1]
ALL_FEATURES = (
    "FILTER bool f(record r) { return global_count() + global_min(v) + global_max(v)"
    " + global_sum(v) + global_mean(v) + global_stddev(v)"
    + "".join(f" + global_quantile(v, {level})" for level in LEVELS)
    + " == 0.123; }\n"
)


def hard_distributions(count=20_000):
    random = np.random.default_rng(7)
    normal = random.normal(size=count)
    return [
        random.standard_cauchy(count) ** 3,
        np.concatenate([[1e300, -1e300, 1e-300], normal[3:]]),
        random.integers(0, 3, count).astype(float),
        np.full(count, -3.36),
        np.sort(normal),
        *(random.normal(drift, 1, count) for drift in (0.01, 0.5, -40)),
        1e15 + random.integers(0, 9, count),
        np.where(normal > 1, np.nan, normal),
        normal[:3],
    ]


def test_features_of_hard_distributions_are_exact_for_any_decomposition(replay):
    columns = hard_distributions()
    write_dump("hard.dump", [{"v": values} for values in columns])
    expected = []
    for column in columns:
        values = column[~np.isnan(column)]
        expected.append(
            {
                "global_count()": len(column),
                "global_min(v)": values.min(),
                "global_max(v)": values.max(),
                "global_sum(v)": math.fsum(values),
                "global_mean(v)": statistics.mean(values.tolist()),
                "global_stddev(v)": pytest.approx(statistics.pstdev(values.tolist()), rel=3e-16),
                **{f"global_quantile(v, {level})": quantile(values, level) for level in LEVELS},
            }
        )
    runs = [
        [step["summary"]["features"] for step in replay("hard.dump", ALL_FEATURES, *options)]
        for options in ([], ["--taps", 7, "--stagers", 3])
    ]
    assert runs[0] == expected
    assert runs[1] == runs[0]


def test_weights_apply_to_sums_quantiles_and_histograms(replay):
    random = np.random.default_rng(8)
    frames = [
        {"v": random.normal(drift, 1, 9000), "w": random.integers(0, 5, 9000) * float(scale)}
        for drift, scale in [(0, 1), (0, 0.125), (9, 1024)]
    ]
    write_dump("weighted.dump", frames)
    snippet = (
        ALL_FEATURES + "WEIGHT double w(record r) { return r.w; }\nHISTOGRAM(h, v, -1, 10, 22)"
    )
    for step, frame in zip(replay("weighted.dump", snippet, "--taps", 3), frames, strict=True):
        v, w = frame["v"][frame["w"] > 0], frame["w"][frame["w"] > 0]
        total = sum(Fraction(a) * Fraction(b) for a, b in zip(v, w, strict=True))
        assert step["summary"]["features"] == {
            "global_count()": len(v),
            "global_min(v)": v.min(),
            "global_max(v)": v.max(),
            "global_sum(v)": float(total),
            "global_mean(v)": float(total / Fraction(w.sum())),
            "global_stddev(v)": pytest.approx(np.sqrt(np.cov(v, aweights=w, ddof=0)), rel=1e-13),
            **{f"global_quantile(v, {level})": quantile(v, level, w) for level in LEVELS},
        }
        weights, _ = np.histogram(v, 22, (-1, 10), weights=w)
        np.testing.assert_array_equal(step["histograms/h/weights"], weights)
        assert step["histograms/h/outside"].tolist() == [(v < -1).sum(), (v > 10).sum(), 0]


def images(frame):
    points = np.column_stack([frame[axis] for axis in "xyz"])
    return [points + shift @ frame["cell"] for shift in itertools.product([-1, 0, 1], repeat=3)]


def test_near_keeps_surroundings_across_ranks_and_tilted_periodic_borders(replay, melt):
    dump, frames = melt
    snippet = """
    bool defect(record r) { return r.c_pe > -4.2; }
    FILTER bool f(record r) { return near(r, defect, r.type == 1 ? 1.3 : 2.1); }
    """
    steps = replay(dump, snippet, "--taps", 4, "--stagers", 2)
    crossed = 0
    for step, (frame, before) in zip(steps, previous(frames), strict=True):
        sites = images(before)[13][before["c_pe"] > -4.2]
        radius = np.where(frame["type"] == 1, 1.3, 2.1)[:, None]
        hits = [
            (np.linalg.norm(image[:, None] - sites, axis=2) <= radius).any(axis=1)
            for image in images(frame)
        ]
        np.testing.assert_array_equal(step["id"], frame["id"][np.any(hits, axis=0)])
        crossed += (np.any(hits, axis=0) & ~hits[13]).sum()
    assert crossed > 10


def test_kept_before_records_each_atom_once_even_without_its_id(replay, melt):
    dump, frames = melt
    snippet = "FILTER bool f(record r) { return r.vx > 2 && !kept_before(r.id); }"
    seen = []
    for step, frame in zip(
        replay(dump, snippet, "--taps", 3, "--stagers", 2, "--fields", "vx"), frames, strict=True
    ):
        new = (frame["vx"] > 2) & ~np.isin(frame["id"], seen)
        np.testing.assert_array_equal(step["vx"], frame["vx"][new])
        seen.extend(frame["id"][new])
    assert len(seen) < sum((frame["vx"] > 2).sum() for frame in frames)


def test_steer_moves_a_box_after_the_hot_atoms(replay, melt):
    dump, frames = melt
    snippet = """
    PARAM double centre = 3;
    double hot_x(record r) { return r.c_pe > -5 ? r.x : NAN; }
    STEER void follow(void) { centre = global_mean(hot_x); }
    FILTER bool f(record r) { return fabs(r.x - centre) < 1; }
    """
    centre = 3
    for step, frame in zip(replay(dump, snippet, "--placement", "tap"), frames, strict=True):
        np.testing.assert_array_equal(step["id"], frame["id"][abs(frame["x"] - centre) < 1])
        assert step["summary"]["placement"] == "tap"
        centre = statistics.mean(frame["x"][frame["c_pe"] > -5].tolist())


@pytest.mark.parametrize("column", ["c_pe", "vx"])
def test_tails_and_core_hold_every_record(replay, melt, column):
    dump, frames = melt
    steps = replay(dump, "builtin:tails", "--set", f"column={column}", "--taps", 3, "--stagers", 2)
    for step, (frame, before) in zip(steps, previous(frames), strict=True):
        lo, first, third, hi = quantile(before[column], [0.01, 0.25, 0.75, 0.99])
        values = frame[column]
        bins = len(step["histograms/core/counts"])
        counts, edges = np.histogram(values, bins, (lo, hi))
        np.testing.assert_array_equal(step["histograms/core/counts"], counts)
        np.testing.assert_array_equal(step["histograms/core/edges"], edges)
        np.testing.assert_array_equal(step[column], values[(values < lo) | (values > hi)])
        assert counts.sum() + len(step[column]) == len(values)
        if third > first + 1e-6:
            assert bins == math.ceil((hi - lo) / (2 * (third - first) / np.cbrt(len(values))))


def test_a_histogram_puts_values_on_edges_where_numpy_does(replay):
    values = np.arange(-30, 131) / 100 * 0.7
    write_dump("edges.dump", [{"v": np.append(values, np.nan)}])
    (step,) = replay(
        "edges.dump", "FILTER bool f(record r) { return 0; } HISTOGRAM(h, v, 0, 0.7, 100);"
    )
    np.testing.assert_array_equal(
        step["histograms/h/counts"], np.histogram(values, 100, (0, 0.7))[0]
    )
    assert step["histograms/h/outside"].tolist() == [30, 30, 1]


def test_the_box_wraps_round_a_tilted_cell(replay, melt):
    dump, frames = melt
    lo, hi = np.array([1, 11, -3]), np.array([8, 18, 2])
    options = [
        word
        for axis, low, high in zip("xyz", lo, hi, strict=True)
        for word in ("--set", f"{axis}lo={low}", "--set", f"{axis}hi={high}")
    ]
    for step, frame in list(zip(replay(dump, "builtin:box", *options), frames, strict=True))[1:]:
        inside = [((image >= lo) & (image <= hi)).all(axis=1) for image in images(frame)]
        np.testing.assert_array_equal(step["id"], frame["id"][np.any(inside, axis=0)])
        assert 0 < inside[13].sum() < len(step["id"]) / 2


def test_the_slab_and_the_sample(replay, melt):
    dump, frames = melt
    options = ["--set", "nx=3", "--set", "nz=4", "--set", "px=9", "--steps", 3]
    (step,) = replay(dump, "builtin:slab", *options)
    distance = abs(0.6 * (frames[3]["x"] - 9) + 0.8 * frames[3]["z"])
    np.testing.assert_array_equal(step["id"], frames[3]["id"][distance <= 0.5])

    steps = replay(dump, "builtin:sample", "--set", "fraction=0.25")
    assert all(set(step["id"]) == set(steps[0]["id"]) for step in steps)
    assert steps[0]["weighting"].sum() == pytest.approx(len(frames[0]["id"]), rel=0.1)
    write_dump("macro.dump", [{"x": np.arange(4000), "weighting": np.full(4000, 1e6)}])
    (step,) = replay("macro.dump", "builtin:sample", "--set", "fraction=0.25")
    assert set(step["weighting"]) == {4e6}


@pytest.mark.parametrize("placement", ["tap", "stager"])
def test_tags_describe_each_block_and_the_step(replay, melt, placement):
    snippet = "FILTER bool f(record r) { return r.x > 4; }"
    options = ["--tag", "c_pe,type", "--taps", 3, "--stagers", 2, "--placement", placement]
    for step, column in itertools.product(replay(melt[0], snippet, *options), ["c_pe", "type"]):
        tag = {name.split("/", 2)[2]: step[name] for name in step if f"tags/{column}/" in name}
        values = step[column]
        assert (tag["min"], tag["max"]) == (values.min(), values.max())
        assert tag["mean"] == statistics.mean(values.tolist())
        assert tag["variance"] == statistics.pvariance(values.tolist())
        bins = np.digitize(values, tag["edges"]) - 1
        assert tag["counts"].tolist() == np.bincount(bins).tolist()
        for index, (start, end) in enumerate(itertools.pairwise(tag["bitmap_offsets"])):
            encoded = tag["bitmaps"][start:end].tobytes()
            rows = list(pyroaring.BitMap64.deserialize(encoded)) if encoded else []
            assert rows == np.flatnonzero(bins == index).tolist()
        assert tag["blocks/rank"].tolist() == [0, 1, 2]
        for block, (start, end) in enumerate(itertools.pairwise(tag["blocks/row_offsets"])):
            assert tag["blocks/mean"][block] == statistics.mean(values[start:end].tolist())
            counts = np.bincount(bins[start:end], minlength=len(tag["counts"]))
            assert tag["blocks/counts"][block].tolist() == counts.tolist()


def test_a_box_as_wide_as_the_cell_keeps_everything(replay, melt):
    dump, frames = melt
    (step,) = replay(dump, "builtin:box", "--set", "zlo=-8", "--set", "zhi=8", "--steps", 2)
    np.testing.assert_array_equal(step["id"], frames[2]["id"])


def test_tails_keeps_everything_when_the_core_is_unbounded(replay):
    write_dump("wild.dump", [{"c_pe": np.append(np.arange(90), [np.inf] * 10)}])
    (step,) = replay("wild.dump", "builtin:tails")
    assert len(step["c_pe"]) == 100


def test_history_from_repeats_the_mode_of_the_features(jitstager, melt):
    options = ["-e", "c_pe > global_mean(c_pe)", "--features", "same-step"]
    jitstager("replay", melt[0], *options, "-o", "first")
    again = jitstager("replay", melt[0], "--history-from", "first", "--to", "csv")
    assert again == jitstager("export", "first", "--to", "csv")
