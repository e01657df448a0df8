"""Values that must reach the snippet, and come back from the run, as the user gave them."""

import json
import math
from pathlib import Path

import jitstager as js
import numpy as np
import pandas as pd
import pytest
from runs import INPUTS, checked, warnings_of

BEAM = INPUTS / "large_ids.h5"
WANTED = 9223372036972216322  # A double cannot tell it from three other ids of the beam.


def test_a_large_id_keeps_its_digits_from_set_to_the_provenance(jitstager):
    jitstager("replay", BEAM, "-e", "id == wanted", "--set", f"wanted={WANTED}", "-o", "out")
    (step,) = js.open("out")
    assert step["id"].tolist() == [WANTED]
    (listed,) = json.loads(jitstager("ls", "out", "--json"))["steps"]
    assert step.provenance["parameters"] == listed["parameters"] == {"wanted": str(WANTED)}
    assert checked(jitstager, "out")["columns"][0]["max"] == WANTED


@pytest.mark.parametrize(
    "table",
    [
        f"[set]\nwanted = {WANTED}",
        f'set = {{ wanted = "{WANTED}" }}',
        f'# é\nset = {{"wanted" = {WANTED:_}}} # é',
    ],
)
def test_a_large_id_keeps_its_digits_in_toml(jitstager, table):
    Path("a.toml").write_text(f'e = "id == wanted"\n{table}', encoding="utf-8")
    found = checked(jitstager, BEAM, "--config", "a.toml")
    assert (found["records_out"], found["parameters"]) == (1, {"wanted": str(WANTED)})


def test_a_double_that_would_round_an_integer_says_so(jitstager):
    Path("a.c").write_text(
        "PARAM double wanted; FILTER bool f(record r) { return r.id == wanted; }"
    )
    options = ["--on", BEAM, "-f", "a.c", "--set", f"wanted={WANTED}"]
    assert "declare it as unsigned long long" in jitstager("check", *options, status=2)


@pytest.mark.parametrize(
    "expression", ["1e20 < 20 * n", "1 / n > 0", "0 > -n", "(n + 1) * 3 > 2e19"]
)
def test_a_large_whole_number_in_a_product_stays_a_double(jitstager, expression):
    found = checked(jitstager, BEAM, "-e", expression, "--set", f"n={10**19}")
    assert found["records_out"] == found["records_in"] > 0


def test_a_live_parameter_follows_the_size_of_its_value(jitstager):
    ids = [5, 2**53, 2**53 + 1, WANTED, WANTED + 1]
    wanted = [5, WANTED, np.int64(2**53 + 1), 5.0]
    with js.launch("out", "id == wanted", set={"wanted": 0}, when_late="wait"), js.Tap() as tap:
        for timestep, value in enumerate(wanted):
            js.set("out", wanted=value)
            tap.put(timestep, {"id": ids})
            tap.flush()
    assert [step["id"].tolist() for step in js.open("out")] == [[value] for value in wanted]


def test_steps_in_python(jitstager):
    limits = {"most": math.inf, "least": -math.inf}
    with js.launch("out"), js.Tap() as tap:
        box = js.Box([0, 0, -math.inf], [1, 1, 1], "pp pp ff")
        records = {"id": [WANTED, 1], "x": [0.5, 1.5]}
        tap.put(0, records, box=box, attributes=limits | {"none": math.nan})
        with pytest.warns(js.TapWarning, match="give it as a str"):
            tap.put(1, {"x": [2.5]}, attributes={"seed": WANTED})
    run = js.open("out")
    for step in (run[0], next(js.subscribe("out"))):
        assert math.isnan(step.attributes.pop("none"))
        assert (step.attributes, step.box["lo"]) == (limits, [0, 0, -math.inf])
        assert pd.DataFrame(step).to_dict("list") == records
    assert run.to_pandas()["id"].dropna().tolist() == [WANTED, 1]


@pytest.mark.parametrize(
    "text",
    [
        'e = "id > 0"\nexpression = "id < 0"',
        'o = "a"\noutput = "b"',
        'sort_by = "x"\nsort-by = "y"',
        '[stream.atoms]\nf = "a.c"\nsnippet = "b.c"',
    ],
)
def test_toml_with_two_spellings_of_one_option_is_refused(jitstager, text):
    Path("a.toml").write_text(text)
    assert "is given twice" in jitstager("replay", BEAM, "--config", "a.toml", status=2)


@pytest.mark.parametrize("expression", ["x > -2,5", "fabs(x) < 1,000", "2,5 < x", "x > 1, y > 1"])
def test_a_comma_that_throws_a_value_away_is_refused(jitstager, expression):
    options = ["--on", BEAM, "-e", expression]
    assert "before this comma" in jitstager("check", *options, status=2)


def test_check_says_when_its_input_is_already_filtered(jitstager):
    jitstager("apply", INPUTS / "copper.dump", "-e", "id <= 2", "-o", "out")
    options = ["--on", "out", "-e", "id <= 2"]
    assert "its run stored 6 of 24 records (25%)" in warnings_of("check", *options)
    assert "25% of the 24 records" in jitstager("check", *options)
    assert checked(jitstager, "out")["records_already_left_out"] == 18
    assert warnings_of("check", "--on", INPUTS / "copper.dump") == ""
