"""The page in a real browser, and the trace."""

import json
from pathlib import Path

import jitstager as js
import numpy as np
import pytest
from pages import card, drawn, read_by_keys

MARKUP = "</script><!--<img src=x onerror=\"document.title='run'\">@SCRIPT@ @DATA@"
SNIPPET = f"""// {MARKUP}
static const int table[2] = {{1, 2}};
FIELD int looked_up(record r) {{ return table[step.index == 1 ? 5 : 0]; }}
FILTER bool f(record r) {{ return r.x > global_mean(x); }}
HISTOGRAM(rest, x, 0, 100, 10);
"""


@pytest.fixture
def show(browser):
    """Opens a page, which may neither complain nor ask for anything else."""
    trouble = []
    page = browser.new_page()
    page.on("pageerror", trouble.append)
    page.on("console", trouble.append)
    page.on("request", lambda request: request.is_navigation_request() or trouble.append(request))

    def go(path):
        page.goto(Path(path).absolute().as_uri())
        return page

    yield go
    assert trouble == []


@pytest.fixture
def eventful(jitstager):
    """Three steps of two ranks: one with faults, then a gap, then a swap and a move."""
    x = np.arange(100.0)
    with pytest.raises(js.Error), js.launch("out", source=SNIPPET, placement="stager"):
        taps = [js.Tap(rank=rank, ranks=2) for rank in range(2)]
        for step in range(4):
            if step == 3:
                js.swap("out", "x < 7")
            for rank, tap in enumerate(taps):
                own = x[50 * rank : 50 * rank + 50]
                tap.put(100 * step + (rank if step == 2 else 0), {"x": own, "y": -own})
            taps[0].flush()
    return js.open("out").summaries


def test_the_page_draws_what_the_journal_has(jitstager, eventful, show):
    jitstager("report", "out", "--html", "page.html")
    page = show("page.html")
    timings = [step["timing"] for step in eventful]
    (times,) = drawn(page, "Time to data")
    for part in ("blocked", "queued", "pulled", "processed", "stored"):
        assert times[part] == [timing[part] for timing in timings]
    (ranks,) = drawn(page, "Blocked in")
    halfway = (np.array(ranks["fastest rank"]) + ranks["slowest rank"]) / 2
    assert ranks["mean"] == pytest.approx(halfway) and ranks["mean"] < ranks["slowest rank"]
    assert drawn(page, "Bytes in")[0]["in"] == [1600] * 3
    assert drawn(page, "global_mean(x)")[0]["global_mean(x)"] == [49.5, 49.5, None]
    assert drawn(page, "histograms/rest")[0]["0"][:2] == [[0, 10], [10, 20]]
    assert drawn(page, "Swaps") == [{"0": ["swap"], "1": [], "2": ["fault"], "3": [], "4": ["gap"]}]

    assert drawn(page, "Kept particles")[0]["0"] == [-y for y in range(7)]
    page.get_by_label("step", exact=True).fill("0")
    assert drawn(page, "Kept particles")[0]["0"] == [-y for y in range(50, 100)]
    assert "Step 0, timestep 0: 50 of 50" in page.locator(".caption").inner_text()


def test_users_text_stays_text_and_runs_stand_side_by_side(jitstager, eventful, show):
    other = "<b>other &amp; run"
    jitstager("replay", "out", "-e", "x < 3", "-o", other)
    table = jitstager("report", "out", other, "--html", "page.html")
    assert table.splitlines()[0].split("  ")[-1].strip() == f"{other}: atoms"
    page = show("page.html")
    assert page.title() == f"JITStager report: out, {other}"
    assert MARKUP in page.locator("pre").first.inner_text()
    assert page.locator("img, b").count() == 0
    assert [chart["kept"][0] for chart in drawn(page, "Records kept")] == [50, 0]


def test_many_steps_are_drawn_in_groups(jitstager, show):
    with js.launch("out", "x < 1", layout="packed"), js.Tap() as tap:
        for step in range(900):
            tap.put(step, {"x": [0.0, 1.0], "y": 1.0})
    jitstager("report", "out", "--html", "page.html")
    page = show("page.html")
    assert drawn(page, "Records kept")[0]["kept"] == [50] * 300
    assert "Step 899," in page.locator(".caption").inner_text()
    said = read_by_keys(page, "Records kept", "Home", "ArrowRight")
    assert said == "mean of steps 3 to 5, timesteps 3 to 5; kept: 50%"
    last = js.open("out").summaries[-3:]
    slowest = max(last, key=lambda step: step["timing"]["blocked"])["step"]
    assert f"in step {slowest}" in read_by_keys(page, "Blocked in", "End")


def test_the_picture_has_one_scale_of_colours_for_a_chosen_column(jitstager, show):
    with js.launch("out"), js.Tap() as tap:
        for step, heat in enumerate(([0.0, 1, 2], [2, np.nan, 8])):
            tap.put(step, {"x": [0.0, 1, 2], "y": [0.0, 2, 1], "q": [-1.0, 0, 1], "heat": heat})
    jitstager("report", "out", "--html", "page.html")
    page = show("page.html")
    picture = card(page, "Kept particles")

    def chart(what):
        return picture.locator("canvas").evaluate(f"c => ((chart) => {what})(Chart.getChart(c))")

    assert picture.locator(".colours").inner_text().split() == ["0", "8", "not", "finite"]
    assert read_by_keys(page, "Kept particles", "End") == "x = 2, y = 1, heat = 8"
    later = chart("chart.data.datasets[0].backgroundColor")
    page.get_by_label("step", exact=True).fill("0")
    earlier = chart("chart.data.datasets[0].backgroundColor")
    assert earlier[2] == later[0] and len({*earlier, *later}) == 5
    page.get_by_label("colour").select_option("q")
    assert picture.locator(".colours").inner_text().split() == ["-1", "1"]

    per_pixel = "(({min, max}, pixels) => (max - min) / pixels)"
    for width in (1400, 420):
        page.set_viewport_size({"width": width, "height": 800})
        page.wait_for_function(
            f"""() => {{
              const chart = Chart.getChart(document.querySelector("canvas"));
              const {{ scales: {{ x, y }}, width }} = chart;
              return width > {width / 3} && width < {width} &&
                Math.abs({per_pixel}(x, x.width) / {per_pixel}(y, y.height) - 1) < 0.03; }}"""
        )


def test_bins_of_two_axes_means_and_the_placement_are_drawn(jitstager, show):
    bins = {"histogram": "x=0:2:2,y=0:3:3", "binned_mean": "q,x=0:2:2", "placement": "stager"}
    with js.launch("out", "x >= 0", **bins), js.Tap() as tap:
        tap.put(0, {"x": [0.5, 0.5, 1.5], "y": [2.5, 2.5, 0.5], "q": [1.0, 2, 7]})
    jitstager("report", "out", "--html", "page.html")
    page = show("page.html")
    assert drawn(page, "mean_q") == [{"mean": [1.5, 7]}]
    said = read_by_keys(page, "x_y/counts", "Home", "ArrowRight", "ArrowRight")
    assert said == "2 in 0 to 1 by 2 to 3"
    assert drawn(page, "Where the operator ran") == [{"stager": [100]}]
    assert "A band marks a gap" in page.locator(".legend").inner_text()


def test_nothing_is_cut_off_when_runs_are_compared_in_a_narrow_window(jitstager, eventful, show):
    jitstager("report", "out", "out", "out", "--html", "page.html")
    page = show("page.html")
    page.set_viewport_size({"width": 380, "height": 800})
    page.wait_for_function(
        """() => [...document.querySelectorAll("canvas, select, input, td, dd")].every((element) =>
             element.getBoundingClientRect().right <= innerWidth)"""
    )
    assert len(drawn(page, "Time to data")) == 3


def test_a_run_of_arrays_says_nothing_of_records(jitstager, show):
    with js.launch("out"), js.Tap() as tap:
        tap.put(0, arrays={"heat": np.ones((2, 2))})
    said = jitstager("report", "out", "--html", "page.html")
    assert "atoms: 1 step\n" in said
    assert "0 of 0" not in said + show("page.html").inner_text("body")


def test_a_notebook_shows_a_run_and_a_step_as_a_table_and_a_picture(jitstager, show):
    x = np.arange(5000.0)
    with js.launch("out", "x >= step.index"), js.Tap() as tap:
        for step in range(12):
            tap.put(10 * step, {"x": x, "y": x % 7, "c_a[1]": x * np.nan})
    run = js.open("out")
    Path("page.html").write_text("<meta charset=utf-8>" + run._repr_html_() + run[-1]._repr_html_())
    page = show("page.html")
    rows = [row.split("\t") for row in page.locator("tr").all_inner_texts()]
    assert ["11", "110", "5000", "4989", "1"] in rows and [
        "x",
        "float64",
        "11",
        "2505",
        "4999",
    ] in rows
    assert [svg.locator("circle").count() for svg in page.locator("svg").all()] == [12, 2000]


def test_a_run_without_steps_or_files_has_a_page(jitstager, show):
    with js.launch("empty"):
        pass
    with js.launch("streamed", no_store=True), js.Tap() as tap:
        tap.put(0, {"x": [1.0]})
    jitstager("report", "empty", "--html", "page.html")
    assert "No steps are stored" in show("page.html").inner_text("body")
    jitstager("report", "streamed", "--html", "page.html")
    assert drawn(show("page.html"), "Records kept") == [{"kept": [100]}]


def test_the_traces_slices_nest(jitstager, eventful):
    jitstager("report", "out", "--trace", "trace.json")
    events = json.loads(Path("trace.json").read_text())["traceEvents"]
    slices = [event for event in events if event["ph"] == "X"]
    steps = [event for event in slices if event["name"].startswith("step")]
    expected = [1e6 * step["timing"]["time_to_data"] for step in eventful]
    assert [step["dur"] for step in steps] == pytest.approx(expected, abs=1)
    assert [event["name"] for event in events if event["ph"] == "i"] == ["fault", "gap", "swap"]
    for place, one in enumerate(slices):
        for later in (other for other in slices[place + 1 :] if other["tid"] == one["tid"]):
            end = one["ts"] + one["dur"]
            assert later["ts"] >= end or one["ts"] <= later["ts"] <= end - later["dur"]
