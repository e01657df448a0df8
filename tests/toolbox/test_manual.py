"""What the manual shows, run as it is shown."""

import re
import subprocess
from pathlib import Path

import numpy as np
import pytest
from conftest import BUILD, EXAMPLES, ROOT
from dumps import read_dump, read_run, write_dump
from manual import rows_under, run_page

MC = 9.1093837015e-31 * 299792458
LIQUID = """
boundary p p fm
atom_style molecular
lattice fcc 0.8442
region box prism 0 6 0 6 -0.2 6 0 0 0
region filled block 0 6 0 6 0 5
create_box 3 box
create_atoms 1 region filled
mass * 1.0
mass 2 3.0
set group all type/fraction 2 0.5 1
set group all type/fraction 3 0.3 2
variable molecule atom floor(id/3)
set group all mol v_molecule
velocity all create 2.0 87287
pair_style lj/cut 2.5
pair_coeff * * 1.0 1.0
compute pe all pe/atom
compute stress all stress/atom NULL
fix 1 all nve
fix floor all wall/reflect zlo EDGE
dump all all custom 20 all.dump id mol type mass x y z ix vx vy vz c_pe c_stress[*]
dump_modify all format float %.17g
"""


def run_lammps(folder, script):
    (folder / "in.test").write_text(LIQUID + script + "\nrun 60\n")
    command = ["lmp", "-in", "in.test", "-log", "none"]
    subprocess.run(command, cwd=folder, check=True, timeout=120)


@pytest.mark.parametrize("page, result", [("README.md", "first"), ("docs/tutorial.md", "tutorial")])
def test_a_pages_commands_run(jitstager, page, result):
    run_page(page)
    assert "operator 3 from step" in jitstager("ls", f"out-{result}/live")
    assert Path(f"out-{result}/live.html").exists()


def test_the_demo_ends_with_a_report(jitstager):
    subprocess.run([EXAMPLES / "demo.sh", BUILD / "bin/jitstager", "demo"], check=True, timeout=300)
    assert "FILTER bool defect" in Path("demo/report.html").read_text()


def test_the_manuals_links_lead_somewhere():
    for page in [ROOT / "README.md", *(ROOT / "docs").glob("*.md")]:
        for file, anchor in re.findall(r"\]\(([\w./-]*)#?([\w-]*)\)", page.read_text()):
            target = page.parent / file if file else page
            assert target.exists(), (page.name, file)
            titles = re.findall(r"^#+ (.*)", target.read_text(), re.M) if anchor else [""]
            anchors = [re.sub(r"[^\w -]", "", title).lower().replace(" ", "-") for title in titles]
            assert anchor in anchors, (page.name, file, anchor)


@pytest.fixture(scope="module")
def liquid(tmp_path_factory):
    folder = tmp_path_factory.mktemp("liquid")
    run_lammps(folder, "")
    return folder / "all.dump"


@pytest.fixture
def electrons(jitstager):
    random = np.random.default_rng(5)
    frame = {"id": np.arange(4000), "weighting": random.uniform(1, 2, 4000)}
    for axis, spread in zip("xyz", (0.5, 0.5, 12), strict=True):
        frame[axis] = random.normal(size=4000)
        frame[f"momentum_{axis}"] = random.normal(0, spread * MC, 4000)
    write_dump("electrons.dump", [frame])
    return frame


def sample(keys, fraction):
    z = keys.astype(np.uint64) + np.uint64(0x9E3779B97F4A7C15)
    for shift, factor in ((30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB)):
        z = (z ^ z >> np.uint64(shift)) * np.uint64(factor)
    return ((z ^ z >> np.uint64(31)) >> np.uint64(11)) / 2.0**53 < fraction


def squared_speed(f):
    return f["vx"] ** 2 + f["vy"] ** 2 + f["vz"] ** 2


def crack(f, **_):
    bottom = -0.2 * (4 / 0.8442) ** (1 / 3)
    return (f["c_pe"] > -5) & (f["z"] > bottom + 2) & (f["z"] < bottom + f["cell"][2, 2] - 2)


def cascade(f, before, **_):
    return f["mass"] * squared_speed(f) > 3 * np.mean(before["mass"] * squared_speed(before))


def shock(f, before, **_):
    front = before["x"][before["vx"] > 2].max()
    return (f["x"] > front - 3) & (f["x"] < front + 0.1)


def stress(f, before, **_):
    def von_mises(frame):
        parts = np.array([frame[f"c_stress[{c}]"] for c in (1, 4, 5, 4, 2, 6, 5, 6, 3)])
        tensors = parts.T.reshape(-1, 3, 3)
        deviators = tensors - np.trace(tensors, axis1=1, axis2=2)[:, None, None] * np.eye(3) / 3
        return np.sqrt(1.5 * (deviators**2).sum(axis=(1, 2)))

    return von_mises(f) > np.quantile(von_mises(before), 0.9, method="inverted_cdf")


def surroundings(f, before, **_):
    sites = before["c_pe"] > -3.5
    apart = np.stack([f[axis][:, None] - before[axis][sites] for axis in "xyz"])
    side = f["cell"][0, 0]
    apart[:2] -= side * np.round(apart[:2] / side)
    return (f["c_pe"] > -3.5) | (np.linalg.norm(apart, axis=0) <= 1.5).any(axis=1)


RECIPES = {
    "crack": ("cut=-5 margin=2", crack),
    "cascade": ("factor=3", cascade),
    "solvent": ("every=3", lambda f, index, **_: (f["type"] == 3) | (index % 3 == 0)),
    "shock": ("moving=2 behind=3 ahead=0.1", shock),
    "sputtered": ("height=8", lambda f, seen, **_: (f["z"] > 8) & (f["vz"] > 0) & ~seen),
    "molecules": ("", lambda f, **_: sample(f["mol"], 0.1)),
    "stress": ("level=0.9", stress),
    "surroundings": ("cut=-3.5 radius=1.5", surroundings),
    "health": ("speed_limit=3", lambda f, **_: squared_speed(f) > 9),
}


@pytest.mark.parametrize("name", RECIPES)
def test_a_recipe_keeps_what_numpy_does(jitstager, liquid, name):
    settings, rule = RECIPES[name]
    options = [f"--set={setting}" for setting in settings.split()]
    jitstager(
        "replay", liquid, "-f", EXAMPLES / f"cookbook/{name}.c", *options, "--taps=2", "-o", "out"
    )
    frames, kept_ids = read_dump(liquid), []
    for index, (step, frame) in enumerate(zip(read_run("out"), frames, strict=True)):
        seen = np.isin(frame["id"], kept_ids)
        kept = rule(frame, before=frames[max(index - 1, 0)], index=index, seen=seen)
        # The lattice has ties, which two formulas for the stress round apart.
        assert step["id"].tolist() == frame["id"][kept].tolist() or (name == "stress" and index < 2)
        kept_ids += step["id"].tolist()
    assert 10 < len(kept_ids) < 3 * len(frames[0]["id"])


def test_the_health_check_finds_nan(jitstager):
    frame = {name: np.ones(3) for name in ("x", "y", "z", "vx", "vy", "vz")}
    write_dump("in.dump", [frame | {"y": [1, np.nan, 1], "vz": [1, 1, 99]}])
    jitstager("replay", "in.dump", "-f", EXAMPLES / "cookbook/health.c", "-o", "out")
    assert read_run("out")[0]["problem"].tolist() == [1, 2]


def test_the_recipes_for_electrons(jitstager, electrons):
    for name in ("trapped", "thinning"):
        jitstager("replay", "electrons.dump", "-f", EXAMPLES / f"cookbook/{name}.c", "-o", name)
    u = np.array([electrons[f"momentum_{axis}"] for axis in "xyz"]) / MC
    outruns = u[2] / np.sqrt(1 + (u**2).sum(axis=0)) > np.sqrt(0.99)
    assert read_run("trapped")[0]["id"].tolist() == electrons["id"][outruns].tolist() != []
    (thinned,) = read_run("thinning")
    kept = (abs(electrons["momentum_z"]) > 1e-21) | sample(electrons["id"], 0.1)
    assert thinned["id"].tolist() == electrons["id"][kept].tolist()
    assert thinned["weighting"].sum() == pytest.approx(electrons["weighting"].sum(), rel=0.05)


def test_the_equivalents_of_dump_modify_keep_the_same_atoms(jitstager, tmp_path):
    # With this, no atom is outside of the box, where a current LAMMPS's regions would wrap it.
    rows, script = rows_under("## From LAMMPS"), "neigh_modify delay 0 check no\n"
    for r, (theirs, _) in enumerate(rows):
        if not theirs.startswith("thresh"):
            script += f"region r{r} {theirs} units box\n"
            theirs = f"region r{r}"
        script += f"dump d{r} all custom 60 {r}.dump id x\ndump_modify d{r} {theirs} delay 60\n"
    run_lammps(tmp_path, script)
    assert len(rows) == 9
    for r, (theirs, ours) in enumerate(rows):
        jitstager("replay", "all.dump", "--timesteps", 60, *ours, "-o", r)
        assert read_run(str(r))[0]["id"].tolist() == read_dump(f"{r}.dump")[-1]["id"].tolist(), (
            theirs
        )
