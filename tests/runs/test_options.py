"""Runs every value that `--help` lists for any option, and refuses impossible numbers.

The cases are generated from the help, and so from the declarations. A command that gains a choice
fails here until it has a way of being run. `bench` is left to `./dev bench`, as it takes hours.
"""

import itertools
import re
import subprocess
from pathlib import Path

import pytest
from conftest import BUILD, WARPX
from processes import finish_all

NUMBERS = ("INT", "UINT", "FLOAT", "SIZE", "SECONDS", "PERCENT", "STEP")
# What the capitals in the help of --schedule stand for.
EXAMPLES = {
    "in-order[=KEY]": ["in-order", "in-order=bytes", "in-order=-age", "in-order=attr.dt"],
    "rate=N|auto": ["rate=1", "rate=auto"],
    "bandwidth=SIZE": ["bandwidth=5MB"],
    "FILE.c": ["schedule.c"],
}
# Each of these rules other values out, so it has a run to itself.
ALONE = {
    "--transport": ["file", "null"],
    "--placement": ["post"],
    "--layout": ["packed"],
    "--route": ["plugin", "dump"],
}
REFUSED = {
    ("stage", "--transport", "file"),
    ("stage", "--transport", "null"),
    ("stage", "--placement", "post"),
}


def ask(*words):
    return subprocess.check_output([BUILD / "bin" / "jitstager", *words], text=True)


def declarations(command):
    """Each option's flag, type and help."""
    text = re.sub(r"^\S.*:$", "", ask(command, "--help-all").partition("Example:")[0], flags=re.M)
    for entry in re.split(r"\n {2,10}(?=-)", text)[1:]:
        flags, kind, *words = re.sub(r"^(-\w,) +", r"\1", entry).split()
        yield flags.split(",")[-1], kind, " ".join(words).removeprefix("... ")


def values_of(flag, kind, help_text):
    if flag == "--schedule":
        layers = help_text.partition(": ")[2].split(", ")
        return [value for layer in layers for value in EXAMPLES.get(layer, [layer])]
    listed = re.search(r"\{(.*)\}", kind)
    return listed[1].split(",") if listed else []


COMMANDS = {name: list(declarations(name)) for name in ask("complete", "").split()}


def calls_of(command):
    """Sets of options that together have every value. Values of different options share a run."""
    shared = []
    for flag, kind, help_text in COMMANDS[command]:
        values = values_of(flag, kind, help_text)
        alone = values if flag == "--to" else ALONE.get(flag, [])
        yield from ({flag: value} for value in values if value in alone)
        shared.append([(flag, value) for value in values if value not in alone])
    for row in itertools.zip_longest(*shared):
        yield dict(filter(None, row))


FILTER = ("-e", "x > 17")
ROWS = [(0, [(18, 18), (19, 19)]), (1, [(17, 18), (18, 19)])]
DUMP = "".join(
    f"ITEM: TIMESTEP\n{t}\nITEM: NUMBER OF ATOMS\n20\nITEM: BOX BOUNDS pp pp pp\n0 20\n0 1\n0 1\n"
    + "ITEM: ATOMS id x y z\n"
    + "".join(f"{i} {(i + t) % 20} 0 0\n" for i in range(20))
    for t in range(2)
)
SCRIPT = """lattice sc 1
region box block 0 20 0 1 0 1
create_box 1 box
create_atoms 1 box
mass 1 1
run 1
"""
DECK = """max_step = 1
geometry.dims = 2
geometry.prob_lo = 0 0
geometry.prob_hi = 32 32
amr.n_cell = 8 8
amr.max_level = 0
algo.particle_shape = 1
particles.species_names = atoms
atoms.mass = 1
atoms.charge = 0
atoms.injection_style = MultipleParticles
atoms.multiple_particles_pos_x = 16 18
""" + "".join(
    f"atoms.multiple_particles_{name} = {value} {value}\n"
    for name, value in {"pos_y": 0, "pos_z": 9, "ux": 0, "uy": 0, "uz": 0, "weight": 1}.items()
)


def check_stored(cluster, options, rows=ROWS):
    assert (
        cluster.steps("--fields", "id,x") == rows
        if options.get("--transport") != "null"
        else not cluster.listing()["steps"]
    )


def check_exported(cluster, form):
    """The file has the filter's rows, where the command itself can read it back."""
    if form == "csv":
        assert Path("file").read_text().splitlines()[1].startswith("0,0,18,18")
    elif form == "h5md":
        assert Path("file").read_bytes().startswith(b"\x89HDF")
    elif form == "netcdf":
        assert Path("file").read_bytes().startswith(b"CDF\x02")
    else:
        cluster.run("replay", "file", "-o", "out", "--overwrite")
        check_stored(cluster, {})


def replay(cluster, options, words):
    cluster.run(
        "replay",
        "in.dump",
        "--taps",
        2,
        "-o",
        "file" if "--to" in options else "out",
        *FILTER,
        *words,
    )
    if "--to" in options:
        check_exported(cluster, options["--to"])
    else:
        check_stored(cluster, options)


def apply(cluster, options, words):
    cluster.run("apply", "in.dump", "--workers", 1, "-o", "out", *FILTER, *words)
    check_stored(cluster, options)


def run(cluster, options, words):
    cluster.run("run", "-o", "out", *FILTER, *words, "--", cluster.simulation, "steps=2")
    check_stored(cluster, options)


def lammps(cluster, options, words):
    script = ("-in", "in.row", "-screen", "none", "-log", "none")
    route = options.get("--route", "auto")
    command = ("lammps", "--every", 1, "-o", "out", *FILTER, *words)
    # This LAMMPS lacks the PLUGIN package or its headers. test_own_lammps.py has those with both.
    if route == "plugin":
        said = cluster.run(*command, "--lmp", "lmp", "--", *script, status=2)
        assert "PKG_PLUGIN" in said or "--headers" in said
        return
    cluster.run(*command, *(("--lmp", "lmp") if route == "dump" else ()), "--", *script)
    check_stored(cluster, options, [(t, [(19, 18), (20, 19)]) for t in range(2)])


def warpx(cluster, options, words):
    if not WARPX.exists():
        pytest.skip("$JITSTAGER_WARPX names no WarpX")
    program = ("--python", WARPX / "python", "--every", 1, "--only", "atoms")
    Path("inputs").write_text(DECK)
    cluster.run("warpx", *program, "-o", "out", *FILTER, *words, "--", "inputs")
    if options.get("--transport") != "null":
        assert cluster.run("export", "out", "--to", "csv", "--fields", "x").split()[1:] == [
            "0,0,18",
            "1,1,18",
        ]


def stage(cluster, options, words):
    stagers = cluster.stage(*FILTER, *words)
    finish_all([cluster.tap(steps=2)])
    stagers.terminate()
    assert stagers.finish() == 0, stagers.log()
    check_stored(cluster, options)


def swap(cluster, options, words):
    cluster.stage()
    cluster.run("swap", "out", *FILTER, *words)
    finish_all([cluster.tap(steps=2)])
    check_stored(cluster, options)


def check(cluster, options, words):
    said = cluster.run("check", "--on", "in.dump", *FILTER, *words)
    assert "jitstager_kernel" in said if "--emit" in options else "10%" in said


def export(cluster, options, words):
    cluster.run("apply", "in.dump", "--workers", 1, "-o", "out", *FILTER)
    form = options.get("--to", "openpmd")
    cluster.run(
        "export", "out", "-o", "file", *words, *([] if "--to" in options else ["--to", form])
    )
    check_exported(cluster, form)


def subscribe(cluster, options, words):
    cluster.run("apply", "in.dump", "--workers", 1, "-o", "out")
    Path("file").write_text(cluster.run("subscribe", "out", *FILTER, *words))
    check_exported(cluster, options["--to"])


RUNNERS = {
    one.__name__: one
    for one in (replay, apply, run, lammps, warpx, stage, swap, check, export, subscribe)
}
CASES = [(command, options) for command in COMMANDS for options in calls_of(command)]


@pytest.mark.parametrize(
    "command, options",
    CASES,
    ids=[" ".join([command, *map("=".join, options.items())]) for command, options in CASES],
)
def test_every_listed_value_runs_and_keeps_the_same_rows(cluster, command, options):
    Path("in.dump").write_text(DUMP)
    Path("in.row").write_text(SCRIPT)
    Path("schedule.c").write_text("SCHEDULE bool alone(request q) { return q.in_flight == 0; }")
    words = [word for pair in options.items() for word in pair]
    if any((command, *pair) in REFUSED for pair in options.items()):
        assert words[1] in cluster.run(command, "-o", "out", *words, status=2)
    else:
        RUNNERS[command](cluster, options, words)


def test_the_cases_are_found():
    found = {(command, *pair) for command, options in CASES for pair in options.items()}
    assert {
        ("replay", "--strategy", "dense"),
        ("run", "--compactor", "none"),
        ("swap", "--schedule", "phase"),
    } < found


def listed_builtins():
    help_text = next(text for flag, _, text in COMMANDS["apply"] if flag == "--snippet")
    return re.split(", | or ", help_text.partition("builtin:")[2])


@pytest.mark.parametrize("name", listed_builtins())
def test_every_builtin_snippet_runs(cluster, name):
    Path("in.dump").write_text(DUMP)
    needed = {"tails": ("--set", "column=x")}.get(name, ())
    said = cluster.run(
        "apply", "in.dump", "--workers", 1, "-o", "out", "-f", f"builtin:{name}", *needed
    )
    assert "2 steps" in said


@pytest.mark.parametrize(
    "command, flag",
    [
        (command, flag)
        for command, declared in COMMANDS.items()
        for flag, kind, _ in declared
        if kind.partition(":")[0] in NUMBERS
    ],
)
def test_impossible_numbers_are_refused(jitstager, command, flag):
    # Newer CLI11s first miss what the usage line requires.
    usage = ask(command, "--help").partition("[OPTIONS]")[2].partition("\n")[0]
    required = [word for word in usage.split() if not word.startswith("[")]
    required += ["--to=csv"] if command == "export" else []
    negative = [] if flag in ("--piece", "--at-timestep") else ["-1", "-1GB"]
    for value in ["nan", "inf", "1e400", *negative]:
        said = jitstager(command, *required, f"{flag}={value}", status=2)
        assert f"jitstager: {flag}" in said.replace("Could not convert: ", ""), value


@pytest.mark.parametrize("value", ["nan", "-1"])
@pytest.mark.parametrize(
    "option",
    [
        "--precision x=%",
        "--schedule bandwidth=%",
        "--schedule rate=%",
        "--bonds 0,%",
        "--histogram x=%",
        "--partition x=%",
        "--partition x=2 --overlap %",
    ],
)
def test_impossible_numbers_inside_values_are_refused(jitstager, option, value):
    Path("in.dump").write_text(DUMP)
    jitstager("replay", "in.dump", "-o", "out", *option.replace("%", value).split(), status=2)
    assert not Path("out").exists()


@pytest.mark.parametrize("line", ["connect-timeout = nan", "tap-memory = -1", "max-delay = inf"])
def test_impossible_numbers_in_a_configuration_file_are_refused(jitstager, line):
    Path("run.toml").write_text(line)
    assert "line 1" in jitstager("run", "--config", "run.toml", "-o", "out", "--", "true", status=2)
