"""The live page in a real browser, and what its server refuses."""

import http.client
import json
import signal
from pathlib import Path
from urllib.parse import urlsplit

import jitstager as js
import numpy as np
import pytest
from pages import card, drawn
from playwright.sync_api import expect
from processes import PATIENCE, wait_until

SNIPPET = """PARAM double cut = 10;
FILTER bool f(record r) { return r.x < cut; }
SERIES double now(void) { return step.timestep; }
STEER void check(void) { if (step.index == 1) alert("<b>hot</b>"); }
"""
RECORDS = {"x": np.arange(100.0), "y": np.arange(100.0) % 10, "q": np.arange(100.0)}
expect.set_options(timeout=1000 * PATIENCE)


def start_watching(cluster):
    watcher = cluster.launch("watch", "out")
    watcher.wait_for("Ctrl-C")
    return watcher, watcher.log().split()[0]


def test_a_filter_is_tried_swapped_in_and_undone_on_the_page(cluster, browser):
    page = browser.new_page()
    trouble = []
    page.on("pageerror", trouble.append)
    outcome = page.locator(".outcome")

    def put():
        tap.put(len(js.open("out")), RECORDS)
        tap.flush()
        return js.open("out").summaries[-1]["records_out"]

    def press(name, answer):
        page.get_by_role("button", name=name, exact=True).click()
        expect(outcome).to_contain_text(answer)

    with js.launch("out", source=SNIPPET), js.Tap() as tap:
        watcher, address = start_watching(cluster)
        page.on("request", lambda sent: sent.url.startswith(address[:16]) or trouble.append(sent))
        page.goto(address)
        assert [put(), put()] == [10, 10]
        expect(page.locator(".caption")).to_contain_text("Step 1, timestep 1: 10 of 10")
        expect(page.locator(".state")).to_contain_text("<b>hot</b>")
        expect(page.get_by_label("filter", exact=True)).to_have_value(SNIPPET)
        assert drawn(page, "now") == [{"now": [0, 1]}]

        page.get_by_label("colour").select_option("q")
        page.get_by_label("projection").focus()
        page.get_by_label("cut", exact=True).fill("20")
        press("Set cut", "operator 2 from step 2")
        page.get_by_label("projection").focus()
        assert put() == 20
        expect(page.locator(".caption")).to_contain_text("Step 2, timestep 2: 20 of 20")
        expect(page.get_by_label("projection")).to_be_focused()
        assert drawn(page, "Records kept") == [{"kept": [10, 10, 20]}]

        page.get_by_label("filter", exact=True).fill(
            "FILTER bool f(record r) {\n  return r.nope;\n}"
        )
        press("Try", "error")
        expect(page.locator("mark")).to_contain_text("2    return r.nope;")
        page.get_by_label("filter", exact=True).fill("y > 7.5 && x < 50")
        press("Try", "Waiting")
        wait_until(lambda: put() == 20 and "keeps 10 of 100 records" in outcome.inner_text())
        (tried,) = drawn(page, "What the tried filter keeps")
        assert tried["kept"] == [8, 9] * 5 and len(tried["rejected"]) == 100

        press("Swap in", "operator 3")
        assert put() == 10
        press("Undo", "operator 4")
        assert put() == 20
        expect(card(page, "Operators")).to_contain_text("4, from step")
    expect(page.locator(".state")).to_have_text("The run has ended.")
    expect(page.get_by_role("button", name="Try")).to_be_disabled()
    watcher.send_signal(signal.SIGINT)
    assert watcher.finish() == 0
    expect(page.locator(".state")).to_contain_text("cannot be updated")
    assert trouble == []


def test_the_page_says_when_the_run_has_gone_silent(cluster, browser):
    stagers = cluster.stage()
    page = browser.new_page()
    page.goto(start_watching(cluster)[1])
    expect(page.locator(".state")).to_contain_text("The run is live")
    stagers.end()
    expect(page.locator(".state")).to_contain_text("gone silent")


@pytest.mark.parametrize(
    "query, headers, status",
    [
        ("{}", {}, 200),
        ("{}", {"Host": "localhost:9", "Origin": "http://localhost:9"}, 200),
        ("", {}, 403),
        ("token=" + "0" * 32, {}, 403),
        ("{}", {"Host": "localhost.example"}, 403),
        ("{}", {"Origin": "http://localhost:9"}, 403),
        ("{}", {"Origin": "null"}, 403),
        ("{}", {"Content-Length": str(2**40)}, 413),
        ("{}", {"Transfer-Encoding": "chunked"}, 411),
    ],
)
def test_only_the_page_itself_may_swap(cluster, query, headers, status):
    cluster.stage()
    address = urlsplit(start_watching(cluster)[1])
    connection = http.client.HTTPConnection(address.hostname, address.port, timeout=PATIENCE)
    body = json.dumps({"source": "x > 1"}) if status == 200 or status == 403 else None
    connection.request("POST", "/swap?" + query.format(address.query), body, headers)
    assert connection.getresponse().status == status
    (change,) = js.swap("out", "x > 2")
    assert change["version"] == (3 if status == 200 else 2)
    listening = f"0100007F:{address.port:04X} 00000000:0000 0A"
    assert listening in Path("/proc/net/tcp").read_text()


def test_a_missing_run_or_a_busy_port_is_named(cluster):
    assert "there is no run at out" in cluster.run("watch", "out", status=2)
    cluster.stage()
    port = urlsplit(start_watching(cluster)[1]).port
    assert "choose another" in cluster.run("watch", "out", "--port", port, status=1)
