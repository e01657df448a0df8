"""Help, suggestions, completion, the doctor and the editor's header."""

import json
import re
import shlex
import shutil
import subprocess
from pathlib import Path

import pytest
from conftest import BUILD, EXAMPLES, ROOT


def test_every_commands_help_has_an_example_of_its_own_options(jitstager):
    commands = jitstager("complete", "").split()
    assert {"doctor", "replay", "bench"} < set(commands)
    for command in commands:
        text, _, example = jitstager(command, "--help-all").partition("Example:")
        words = shlex.split(example.partition(" -- ")[0])
        assert words[:2] == ["jitstager", command]
        for flag in filter(re.compile("--?[a-z]").match, words):
            assert re.search(rf"{flag}\b", text), (command, flag)


def test_help_is_grouped_by_task_with_the_everyday_options_first(jitstager):
    for command in jitstager("complete", "").split():
        assert re.search(rf"^ +{command} ", jitstager("--help"), re.M)
        assert "Other options" not in jitstager(command, "--help-all"), command
    short, whole = (jitstager("lammps", flag) for flag in ("--help", "--help-all"))
    assert short.index("--lmp") < short.index("--expression") < short.index("--output")
    assert "--tap-memory" in whole and "--tap-memory" not in short and "--help-all lists" in short


@pytest.mark.parametrize(
    "expression, hint",
    [("c_pe > 0", "--tap"), ("timestep > 5", "step.timestep"), ("x > 0 and x < 1", "&&")],
)
def test_a_mistaken_snippet_gets_a_hint(jitstager, expression, hint):
    assert hint in jitstager("check", "--columns", "id,x", "-e", expression, status=2)


@pytest.mark.parametrize(
    "words, advice",
    [
        ("replay a.dump --stager 2 -o out", "no option --stager. Did you mean '--stagers'?"),
        ("export out --too=csv", "no option --too. Did you mean '--to'?"),
        ("status out --explian", "Did you mean '--explain'?"),
        (
            "run --config a.toml -- true",
            "line 1: unknown key 'when-lat'. Did you mean 'when-late'?",
        ),
        ("run --config b.toml -- true", "Did you mean [stream.atoms]?"),
        ("report out --htlm a", "Did you mean '--html'?"),
        ("report out -html a", "Did you mean '--html'?"),
        ("reprot out", "Did you mean 'report'?"),
    ],
)
def test_the_nearest_name_is_suggested(jitstager, words, advice):
    Path("a.toml").write_text('when_lat = "wait"')
    Path("b.toml").write_text('[streams.atoms]\ne = "x > 0"')
    assert advice in jitstager(*words.split(), status=2)


@pytest.mark.parametrize(
    "line, choices",
    [
        ("re", {"replay", "report", "recover"}),
        ("report out --h", {"--html", "--help", "--help-all"}),
        ("run --when-full ''", {"wait", "spill", "drop"}),
        ("bench t", {"transforms", "ttd"}),
        ("run -f ''", set()),
        ("run -- ls --", set()),
    ],
)
def test_bash_completes(line, choices):
    script = f"""source "$0"; COMP_WORDS=("$1" {line}); COMP_CWORD=$((${{#COMP_WORDS[@]}} - 1))
        $(complete -p jitstager | grep -o '_jitstager') "$1"; echo "${{COMPREPLY[@]}}" """
    files = [BUILD / "share/bash-completion/completions/jitstager", BUILD / "bin/jitstager"]
    assert (
        set(subprocess.check_output(["bash", "-c", script, *files], text=True).split()) == choices
    )


def wrong_in(answer):
    checks = json.JSONDecoder().raw_decode(answer)[0]["checks"]
    return {one["check"]: f"{one['detail']} {one['remedy']}" for one in checks if not one["ok"]}


def test_the_doctor_finds_a_sound_host_well_and_leaves_nothing(jitstager):
    assert [line.split()[0] for line in jitstager("doctor", "new/out").splitlines()] == ["ok"] * 6
    assert [path.name for path in Path().iterdir()] == ["cache"]


def test_the_doctor_names_each_ill_with_its_remedy(jitstager):
    Path("file").touch()
    ills = ("file/out", "--provider", "none", "--launcher", "false")
    wrong = wrong_in(jitstager("doctor", *ills, "--json", status=1))
    assert set(wrong) == {"fabric", "MPI", "output directory"}
    assert "This host has:" in wrong["fabric"] and "openmpi-bin" in wrong["MPI"]
    assert "is not a directory" in wrong["output directory"]


def test_the_doctor_misses_the_compiler_and_shared_memory(tmp_path):
    for folder in ("bin", "lib", "libexec"):
        unwanted = shutil.ignore_patterns("*_jit.so", "*bench*", "python3")
        shutil.copytree(BUILD / folder, tmp_path / folder, ignore=unwanted)
    script = "mount -t tmpfs -o size=1m none /dev/shm && bin/jitstager doctor --json"
    command = ["unshare", "--map-root-user", "--mount", "sh", "-c", script]
    result = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, timeout=120)
    wrong = wrong_in(result.stdout)
    assert "libllvm19" in wrong["LLVM"] and "--shm-size" in wrong["shared memory"]


def test_an_ordinary_compiler_accepts_snippets_with_the_header(jitstager):
    names = "id mol type mass x y z xu yu zu vx vy vz c_pe weighting".split()
    names += [f"momentum_{axis}" for axis in "xyz"]
    columns = ",".join(names + [f"c_stress[{c}]" for c in range(1, 7)])
    Path("record.h").write_text(jitstager("check", "--header", "--columns", columns))
    snippets = [*(EXAMPLES / "cookbook").glob("*.c"), ROOT / "apps/builtin/box.c"]
    compiler = ["cc", "-fsyntax-only", "-Wall", "-Werror", "-include", "record.h"]
    subprocess.run([*compiler, *snippets], check=True)
    Path("wrong.c").write_text('#include "record.h"\nFILTER bool f(record r) { return r.q > 0; }')
    assert subprocess.run([*compiler, "wrong.c"], capture_output=True).returncode != 0
    jitstager("check", "-f", "wrong.c", "--columns", "q")


def test_a_steady_step_allocates_nothing(jitstager):
    rows = json.loads(jitstager("bench", "peers", "--quick", "--only", "small", "--json"))["rows"]
    assert [row["value"] for row in rows if row["unit"] == "allocations"][-1] == 0  # Lone steps.
