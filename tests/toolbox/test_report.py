"""The page in a real browser, and the trace."""

import json
import shutil
from pathlib import Path

import jitstager as js
import numpy as np
import pytest
from playwright.sync_api import sync_playwright

MARKUP = "</script><!--<img src=x onerror=\"document.title='run'\">@SCRIPT@ @DATA@"
SNIPPET = f"""// {MARKUP}
static const int table[2] = {{1, 2}};
FIELD int looked_up(record r) {{ return table[step.index == 1 ? 5 : 0]; }}
FILTER bool f(record r) {{ return r.x > global_mean(x); }}
HISTOGRAM(rest, x, 0, 100, 10);
"""
QUIET = ["--disable-background-networking", "--disable-component-update", "--disable-sync"]


@pytest.fixture(scope="module")
def browser():
    if shutil.which("chromium") is None:
        pytest.skip("there is no chromium on PATH, and conda-forge has none")
    with sync_playwright() as driver:
        yield driver.chromium.launch(executable_path=shutil.which("chromium"), args=QUIET)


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


def drawn(page, title):
    """For each chart with that title, its datasets' values by label."""
    return (
        page.locator(".card", has=page.locator("h3", has_text=title))
        .locator("canvas")
        .evaluate_all(
            """canvases => canvases.map(canvas => Object.fromEntries(Chart.getChart(canvas)
             .data.datasets.map((set, s) => [set.label ?? s, set.data.map(mark => mark.y)])))"""
        )
    )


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
    assert drawn(page, "Swaps") == [{"0": ["swap"], "1": [], "2": ["fault"], "3": ["gap"]}]

    assert drawn(page, "Kept particles")[0]["0"] == [-y for y in range(7)]
    page.get_by_label("step").fill("0")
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
