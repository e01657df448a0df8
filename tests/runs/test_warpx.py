"""Taps a real WarpX by both routes, reads its files, and compares with its own HDF5 output."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import h5py
import jitstager as package
import numpy as np
import pytest
from conftest import BUILD, EXAMPLES, WARPX, needs_warpx
from manual import rows_under, run_page
from openpmd_viewer import ParticleTracker
from openpmd_viewer.addons import LpaDiagnostics
from processes import wait_until
from scipy import constants

pytestmark = needs_warpx
DECK = EXAMPLES / "wakefield/inputs"
SHORT = ("max_step=90", "diag.intervals=0:40:40,70:", "amr.n_cell=16 128")
PYTHON = ("--python", WARPX / "python")
GEOMETRIES = {
    "2d": (),
    "rz": (
        "geometry.dims=RZ",
        "geometry.prob_lo=0 -27e-6",
        "boundary.field_lo=none pec",
        "boundary.field_hi=pec pec",
        "warpx.n_rz_azimuthal_modes=2",
        "diag.fields_to_plot=Er Et Ez rho",
        *(f"{name}.num_particles_per_cell_each_dim=1 4 1" for name in ("electrons", "protons")),
    ),
    "3d": (
        "geometry.dims=3",
        "geometry.prob_lo=-18e-6 -18e-6 -27e-6",
        "geometry.prob_hi=18e-6 18e-6 3e-6",
        "amr.n_cell=8 8 128",
        "boundary.field_lo=periodic periodic pec",
        "boundary.field_hi=periodic periodic pec",
        *(f"{name}.num_particles_per_cell_each_dim=1 1 1" for name in ("electrons", "protons")),
    ),
}
OWN = ("diag.openpmd_backend=h5", "diag.file_prefix=own")
FEW = ("diag.intervals=45",)


def run_alone(*keys, geometry="2d", folder="."):
    command = [WARPX / f"warpx.{geometry}", DECK, *SHORT, *GEOMETRIES[geometry], *keys]
    environment = os.environ | {"OMP_NUM_THREADS": "1"}
    subprocess.run(
        command, cwd=folder, env=environment, check=True, capture_output=True, timeout=200
    )


def contents(folder):
    """A file-based series' values, and the attributes of its meshes, by iteration and path."""
    found = {}
    for path in sorted(Path(folder).glob("*.h5")):
        with h5py.File(path) as file:
            ((number, iteration),) = file["data"].items()
            own = found[int(number)] = {"time": iteration.attrs["time"]}
            for species, records in iteration.get("particles", {}).items():
                for name, component in components(records):
                    if not name.startswith("particlePatches"):
                        own[f"{species}/{name}"] = values_of(component)
                        own[f"{species}/{name}@unit"] = unit_of(records, name)
            meshes = iteration.get(file.attrs.get("meshesPath", b"none").decode(), {})
            for name, component in components(meshes):
                own[name] = component[()]
                own[f"{name}@unit"] = unit_of(meshes, name)
                own[f"{name}@position"] = component.attrs["position"]
                record = meshes[name.partition("/")[0]].attrs
                for key in ("axisLabels", "geometry", "gridGlobalOffset", "gridSpacing"):
                    own[f"{name}@{key}"] = record[key]
                own[f"{name}@parameters"] = record.get("geometryParameters", b"")
    return found


def components(group):
    for name, record in group.items():
        if isinstance(record, h5py.Dataset) or "value" in record.attrs:
            yield name, record
        else:
            yield from ((f"{name}/{axis}", component) for axis, component in record.items())


def values_of(component):
    if isinstance(component, h5py.Dataset):
        return component[()]
    return np.full(component.attrs["shape"], component.attrs["value"])


def unit_of(group, name):
    return [group[name].attrs["unitSI"], *group[name.partition("/")[0]].attrs["unitDimension"]]


def assert_same(ours, theirs):
    assert list(ours) == list(theirs)
    for number, iteration in theirs.items():
        assert ours[number].keys() == iteration.keys()
        for name, values in iteration.items():
            np.testing.assert_array_equal(ours[number][name], values, f"{name} in {number}")


@pytest.fixture(scope="module")
def written(tmp_path_factory):
    """A folder in which WarpX has written its default output to `diags`, and HDF5 to `own`."""
    folder = tmp_path_factory.mktemp("written")
    run_alone(*FEW, folder=folder)
    run_alone(*FEW, *OWN, folder=folder)
    return folder


def test_the_tutorial_runs_and_equals_warpxs_own_output(jitstager):
    run_page("docs/warpx.md", WARPX=str(WARPX.parent))
    os.chdir("out-wakefield")
    own, cuts = contents("own"), set()
    for step in package.open("out", "electrons"):
        cuts.add(cut := float(step.provenance["parameters"]["cut"]))
        electrons = own[step.timestep]
        fast = electrons["electrons/momentum/z"] / (electrons["electrons/mass"] * constants.c) > cut
        assert step["id"].tolist() == electrons["electrons/id"][fast].tolist()
        assert step["momentum_x"].tolist() == electrons["electrons/momentum/x"][fast].tolist()
    assert cuts == {1, 5}
    assert step.count > 100
    for step in package.open("out", "fields"):
        np.testing.assert_array_equal(step.array("E_y"), own[step.timestep]["E/y"])

    theirs, choice = LpaDiagnostics("own"), {"species": "electrons", "iteration": 900}
    for backend in ("h5py", "openpmd-api"):
        ours = LpaDiagnostics("out/openpmd", backend=backend)
        assert ours.iterations.tolist() == theirs.iterations.tolist()
        for name in ("get_charge", "get_emittance"):
            expected = getattr(theirs, name)(**choice, select={"uz": [5, None]})
            assert getattr(ours, name)(**choice) == expected
        assert ours.get_a0(iteration=300, pol="y") == theirs.get_a0(iteration=300, pol="y") > 3

    # The region is about 10 µm long, and holds the pulse wherever the window has gone.
    for step in package.open("pulse", "fields")[5:12]:
        grid, whole = step.meshes["E_y"], own[step.timestep]
        first = round((grid.origin[0] - whole["E/y@gridGlobalOffset"][0]) / grid.spacing[0])
        part = step.array("E_y")
        assert len(part) * grid.spacing[0] == pytest.approx(10e-6, rel=0.02)
        np.testing.assert_array_equal(part, whole["E/y"][first : first + len(part)])
        assert (part**2).sum() > 0.95 * (whole["E/y"] ** 2).sum()


@pytest.mark.parametrize("geometry", GEOMETRIES)
def test_the_plain_binary_gives_the_bits_of_its_own_output(jitstager, geometry):
    keys = (*SHORT, *GEOMETRIES[geometry], "diag.intervals=0:40:40,85:")
    run_alone(*keys, *OWN, geometry=geometry)
    binary = WARPX / f"warpx.{geometry}"
    jitstager("warpx", "--binary", binary, "--diag", "diag", "-o", "out", "--", DECK, *keys)
    assert_same(contents("out/openpmd"), contents("own"))
    assert not list(Path("diags").rglob("*.bp5"))


@pytest.mark.parametrize("geometry", GEOMETRIES)
def test_pywarpx_gives_the_bits_of_a_diagnostic_beside_it(jitstager, geometry):
    keys = (*SHORT, *GEOMETRIES[geometry], *OWN, "diag.intervals=40")
    fields = "Er Et Ez Br Bt Bz jr jt jz" if geometry == "rz" else "Ex Ey Ez Bx By Bz jx jy jz"
    late = "send" if geometry == "3d" else "wait"
    options = ("--every", 40, "--when-late", late, "--stagers", 2, "-o", "out")
    jitstager("warpx", *PYTHON, *options, "--", DECK, *keys, f"diag.fields_to_plot={fields}")
    assert_same(contents("out/openpmd"), contents("own"))


def test_pywarpx_keeps_a_diagnostics_times_and_changes_the_run_no_more(jitstager):
    intervals = "diag.intervals=:40:20+20, 2*42:88:2"
    options = ("--diag", "diag", "--only", "electrons", "-o", "out")
    jitstager("warpx", *PYTHON, *options, "--", DECK, *SHORT, intervals)
    assert not Path("diags/diag/openpmd_000040.bp5").exists()
    # A diagnostic of fields synchronises the velocities too, and otherwise leaves the particles be.
    last = ("last.intervals=0", "last.diag_type=Full", "last.format=openpmd")
    last += ("last.openpmd_backend=h5", "diagnostics.diags_names=diag last")
    run_alone(*OWN, intervals, "diag.write_species=0", *last)
    ours = contents("out/openpmd")
    assert list(ours) == list(contents("own")) == [0, 40, 84, 86, 88, 90]
    for name in ("position/x", "momentum/z"):
        expected = contents("diags/last")[90][f"electrons/{name}"]
        np.testing.assert_array_equal(ours[90][f"electrons/{name}"], expected)


def test_a_species_that_only_warpx_can_describe_goes_through_the_engine(cluster):
    lines = DECK.read_text().splitlines()
    kept = [line for line in lines if not line.startswith(("protons.mass", "protons.charge"))]
    Path("inputs").write_text("\n".join([*kept, 'FILE = "more"  # The ions.']))
    Path("more").write_text("protons.species_type = helium\nprotons.addRealAttributes = tag\n")
    keys = (*SHORT, *FEW, "protons.attribute.tag(x,y,z,ux,uy,uz,t)=x")
    options = ("--diag", "diag", "-e", "gamma > global_quantile(gamma, 0.9)", "-o", "out")
    said = cluster.run("warpx", *PYTHON, *options, "--features=same-step", "--", "inputs", *keys)
    assert "electrons in place; protons, fields through ADIOS2" in said
    assert "'fields' is left unfiltered" in said
    ions = package.open("out", "protons")[-1]
    assert ions["mass"][0] == pytest.approx(4.0026 * constants.atomic_mass, rel=1e-3)
    assert ions["tag"] == pytest.approx(ions["x"], abs=1e-7)
    assert 0 < ions.count <= 0.1 * ions.provenance["records_in"]


@pytest.mark.parametrize(
    "options, keys, cause",
    [
        (("--diag", "diag"), ("diag.diag_type=BackTransformed",), "'diag' is a BackTransformed"),
        (("--diag", "daig"), (), "Did you mean 'diag'?"),
        ((), (), "with --diag: diag"),
        (("--every", 9, "--only", "electron"), (), "Did you mean 'electrons'?"),
        (("--every", 9, "--stream", "ions", "-e", "uz > 5"), (), "no stream 'ions'"),
        (("--every", 9, "-e", "vz > 5"), (), "'vz'"),
        (("--every", 9, "--binary", WARPX / "warpx.3d"), (), "built for geometry.dims = 2"),
        (("--every", 9, "--binary", "true"), (), "is no WarpX"),
        (("--every", 9, "--python", sys.executable), (), "No module named 'pywarpx'"),
        (("--every", 9, *PYTHON, "--taps", 2), (), "without MPI"),
        (("--every", 9), ("FILE=absent",), "absent"),
    ],
)
def test_what_does_not_fit_is_refused_before_the_run(jitstager, options, keys, cause):
    assert cause in jitstager("warpx", *options, "-o", "out", "--", DECK, *keys, status=2)
    assert not Path("out").exists()


@pytest.mark.parametrize("program", [PYTHON, ("--binary", WARPX / "warpx.2d")])
def test_warpx_runs_to_its_end_when_the_stagers_are_killed(cluster, program):
    run_alone(*FEW, *OWN)
    cluster.stage("--connect-timeout", 1).end()
    cluster.run(
        "warpx", *program, "--attach", "--diag", "diag", "-o", "out", "--", DECK, *SHORT, *FEW
    )
    cluster.run("recover", "out")
    ours, own = contents("out/openpmd"), contents("own")
    assert_same({45: ours[45]}, {45: own[45]})
    assert list(ours) == list(own)


@pytest.mark.parametrize(
    "backend, encoding", [("bp5", "v"), ("bp4", "f"), ("bp4", "g"), ("h5", "g")]
)
def test_every_form_of_a_series_is_read(jitstager, written, backend, encoding):
    run_alone(*FEW, f"diag.openpmd_backend={backend}", f"diag.openpmd_encoding={encoding}")
    jitstager("replay", "diags/diag", "-o", "out")
    assert_same(contents("out/openpmd"), contents(written / "own"))


OTHER_CODE = """
import json, sys, numpy as np, openpmd_api as io
plugin = {"PluginName": "smarttap", "PluginLibrary": "smarttap_adios2"}
engine = {"type": "plugin", "parameters": plugin}
options = json.dumps({"adios2": {"engine": engine}}) if sys.argv[2:] else "{}"
series = io.Series(sys.argv[1], io.Access.create, options)
for number in (5, 8):
    iteration = series.write_iterations()[number]
    beam = iteration.particles["e-"]
    records = [("position", np.arange(6.0), 2), ("positionOffset", np.ones(6, "i4"), 5)]
    for record, values, cut in records:
        component = beam[record]["x"]
        component.reset_dataset(io.Dataset(values.dtype, [6]))
        component.unit_SI = 0.5
        component[cut:], component[:cut] = values[cut:] * number, values[:cut] * number
        series.flush()
    iteration.close()
series.close()
"""


@pytest.mark.parametrize("name", ["all.bp5", "each_%T.bp5"])
def test_the_engine_serves_another_code_that_uses_openpmd_api(jitstager, monkeypatch, name):
    monkeypatch.setenv("ADIOS2_PLUGIN_PATH", str(BUILD / "lib"))
    monkeypatch.setenv("OPENPMD_ADIOS2_PRETEND_ENGINE", "bp5")
    jitstager("run", "-o", "out", "--", WARPX / "python", "-c", OTHER_CODE, name, "tap")
    steps = [(step.timestep, step["x"].tolist()) for step in package.open("out", "e_")]
    assert steps == [(n, [(i + 1) * n / 2 for i in range(6)]) for n in (5, 8)]


def test_the_default_output_is_replayed_applied_and_checked(jitstager, written):
    own = contents(written / "own")
    jitstager(
        "replay", written / "diags", "--taps", 3, "--stagers", 2, "--compress", "deflate", "-o", "a"
    )
    jitstager("apply", written / "diags/diag/openpmd_%T.bp5", "--workers", 2, "-o", "b")
    jitstager("replay", "a", "--layout", "per-stager", "--stagers", 2, "--taps", 2, "-o", "c")
    jitstager("replay", "b/openpmd", "--transport", "file", "-o", "d")
    for out in "abcd":
        assert_same(contents(f"{out}/openpmd"), own)
        jitstager("verify", out)
    assert sum(path.stat().st_size for path in Path("b/openpmd").iterdir()) < 3 * 12_000
    report = json.loads(jitstager("check", "--on", written / "diags", "--only", "fields", "--json"))
    assert [stream["shapes"]["E_y"] for stream in report["streams"]] == [[128, 16]]

    # With one species beside the fields, no stream need be named.
    jitstager("replay", written / "own", "--only", "electrons,fields", "-o", "e")
    assert package.open("e").stream == "electrons"
    assert jitstager("subscribe", "e") == jitstager("export", "e", "--to", "csv")


def test_the_series_follows_removals_rewinds_and_a_move(jitstager, written):
    jitstager("replay", written / "own", "-o", "out")
    jitstager("rm", "out", "--steps", 0)
    jitstager("rm", "out", "--stream", "protons", "--steps", 1)
    again = ("--timesteps", 90, "--append", "--rewind", "-e", "uz > 0")
    jitstager("replay", written / "own", *again, "-o", "out")
    Path("out/openpmd/openpmd_000045.h5").unlink()
    jitstager("recover", "out")
    ours = contents(Path("out").rename("moved") / "openpmd")
    assert list(ours) == [45, 90]
    assert "protons/id" not in ours[45]
    assert "rho" in ours[45]
    assert ours[90]["electrons/momentum/z"].min() > 0
    jitstager("rm", "moved", "--all")
    assert not Path("moved").exists()


def test_directories_that_cannot_be_read_say_why(jitstager, written):
    run_alone("max_step=0", "diag.format=plotfile")
    assert "plotfiles" in jitstager("check", "--on", "diags", status=2)
    for name in ("one", "two"):
        shutil.copytree(written / "diags/diag", f"both/{name}")
    assert "both/one/openpmd_%T.bp5" in jitstager("check", "--on", "both", status=2)
    os.truncate("both/one/openpmd_000045.bp5/md.0", 100)
    assert "openpmd_000045.bp5" in jitstager("check", "--on", "both/one", status=1)


def test_the_fields_words_have_the_viewers_values(jitstager, written):
    words = ["ux", "uy", "uz", "gamma", "energy_MeV"]
    jitstager("replay", written / "own", "--fields", ",".join(words), "-o", "out")
    step = package.open("out", "electrons")[-1]
    u = LpaDiagnostics(str(written / "own")).get_particle(words[:3], "electrons", iteration=90)
    squared = sum(part**2 for part in u)
    kinetic = squared / (np.sqrt(1 + squared) + 1) * 0.51099895069
    for word, expected in zip(words, [*u, np.sqrt(1 + squared), kinetic], strict=True):
        np.testing.assert_allclose(step[word], expected, rtol=1e-9)
    # A PARAM may have one of these names, and they are stored only on request.
    jitstager("replay", written / "own", "-e", "uz > gamma", "--set", "gamma=0", "-o", "own")
    step = package.open("own", "electrons")[-1]
    assert step.count == (u[2] > 0).sum() > 0
    assert not set(words) & set(step)


def test_the_cookbooks_equivalents_keep_what_warpx_keeps(jitstager, written):
    rows = rows_under("## From WarpX")
    assert len(rows) == 5
    for r, (theirs, ours) in enumerate(rows):
        run_alone(*FEW, *OWN, f"diag.electrons.{theirs}", f"diag.file_prefix=own{r}")
        jitstager("replay", written / "own", "--only", "electrons", *ours, "-o", r)
        expected, kept = contents(f"own{r}")[90], contents(f"{r}/openpmd")[90]
        if theirs.startswith("random_fraction"):
            counts = [len(one["electrons/id"]) for one in (kept, expected)]
            assert counts[0] == pytest.approx(counts[1], abs=5 * np.sqrt(2 * counts[1]))
            continue
        assert 0 < len(kept["electrons/position/x"])
        for name in (name for name in kept if name.startswith("electrons/")):
            np.testing.assert_array_equal(kept[name], expected[name], theirs)


def test_a_beams_measures_are_those_of_warpxs_reduced_diagnostics(jitstager):
    reduced = {
        "beam": {"type": "BeamRelevant"},
        "spectrum": {
            "type": "ParticleHistogram",
            "bin_number": 50,
            "bin_min": 0,
            "bin_max": 2,
            "histogram_function(t,x,y,z,ux,uy,uz)": "(sqrt(1+ux*ux+uy*uy+uz*uz)-1)*0.51099895069",
        },
    }
    keys = ["warpx.reduced_diags_names=beam spectrum", "reduced_diags.precision=17", *FEW]
    for name, own in reduced.items():
        settings = own | {"species": "electrons", "intervals": 90}
        keys += [f"{name}.{key}={value}" for key, value in settings.items()]
    snippet = ("-f", EXAMPLES / "cookbook/beam.c", "--set", "least_uz=-1e9", "--set", "most_MeV=2")
    tap = ("warpx", *PYTHON, "--diag", "diag", "--only", "electrons")
    jitstager(*tap, *snippet, "--fields", "none", "-o", "out", "--", DECK, *SHORT, *keys)
    jitstager(*tap, "--fields", "x,ux,weighting", "-o", "all", "--", DECK, *SHORT, *keys)

    path = Path("diags/reducedfiles/beam.txt")
    names = [
        word.partition("]")[2].partition("(")[0] for word in path.read_text().split("\n")[0].split()
    ]
    own = dict(zip(names, np.loadtxt(path)[-1], strict=True))
    run, rest = package.open("out"), constants.m_e * constants.c**2 / constants.e / 1e6
    ours = run.series().iloc[-1]
    assert ours["timestep"] == own["step"] == 90
    assert ours["beam_charge"] == pytest.approx(own["charge"], rel=1e-9, abs=0)
    assert ours["emittance_x"] == pytest.approx(own["emittance_x"], rel=1e-7, abs=0)
    assert ours["mean_MeV"] == pytest.approx((own["gamma_mean"] - 1) * rest, rel=1e-7)
    assert ours["spread_MeV"] == pytest.approx(own["gamma_rms"] * rest, rel=1e-7)
    spectrum = np.loadtxt("diags/reducedfiles/spectrum.txt")[-1, 2:]
    np.testing.assert_allclose(run.profile("spectrum")["weight"][-50:], spectrum, rtol=1e-9)
    assert np.count_nonzero(spectrum) > 3
    last = package.open("all")[-1]
    ranges = ((-10e-6, 10e-6), (-10, 10))
    plane = np.histogram2d(last["x"], last["ux"], (40, 30), ranges, weights=last["weighting"])[0]
    np.testing.assert_allclose(run.profile("phase_space")["weight"][-1200:], plane.ravel(), 1e-12)


@pytest.mark.parametrize(
    "program", [PYTHON, ("--binary", WARPX / "warpx.2d")], ids=["py", "binary"]
)
def test_a_snippet_stops_warpx_in_good_order(jitstager, program):
    Path("stop.c").write_text("STEER void end(void) { if (step.timestep > 0) stop(); }")
    tap = ("warpx", *program, "--every", 10, "--only", "electrons", "-f", "stop.c", "-o", "out")
    endless = ("max_step=2000000000", "amr.n_cell=16 128", "diag.intervals=0", *OWN)
    jitstager(*tap, "--fields", "none", "--", DECK, *endless)
    last = package.open("out").series()
    (written,) = Path("own").glob("*.h5")
    steps = json.loads(jitstager("ls", "out", "--json"))["steps"]
    assert last.empty and int(written.stem.rpartition("_")[2]) == steps[-1]["timestep"] >= 10


def test_species_take_a_new_interval_and_fields_say_that_they_cannot(cluster):
    endless = ("max_step=2000000000", "amr.n_cell=16 128", "diag.intervals=0")
    tap = ("warpx", *PYTHON, "--every", 10, "--only", "electrons,fields", "-o", "out")
    launcher = cluster.launch(*tap, "--", DECK, *endless)
    wait_until(
        lambda: all(Path(f"out/{name}_000001.h5").exists() for name in ("electrons", "fields"))
    )
    assert "'fields' keeps its interval" in cluster.run("swap", "out", "--every", 7)
    assert package.try_filter("out", "uz > -1e9")["stream"] == "electrons"
    later = (step.timestep for step in package.subscribe("out", stream="electrons"))
    first = next(timestep for timestep in later if timestep % 10)
    assert first % 7 == 0 and next(later) == first + 7
    package.stop("out")
    assert launcher.finish() == 0


def test_fast_electrons_are_tracked_back_as_by_particle_tracker(jitstager):
    run_alone(*OWN, "diag.intervals=10")
    tap = ("warpx", *PYTHON, "--diag", "diag", "--only", "electrons")
    jitstager("replay", "own", "--only", "electrons", "-e", "uz > 0.1", "-o", "fast")
    jitstager(*tap, "--ids-from", "fast", "-o", "out", "--", DECK, *SHORT, "diag.intervals=10")
    series = LpaDiagnostics("own", backend="h5py")
    tracker = ParticleTracker(series, species="electrons", iteration=90, select={"uz": [0.1, None]})
    tracked = {step.timestep: step for step in package.open("out")}
    for timestep in (60, 70, 80, 90):
        ids, z = series.get_particle(["id", "z"], "electrons", iteration=timestep, select=tracker)
        step = tracked[timestep]
        assert sorted(step["id"]) == sorted(ids) and len(ids) > 3
        np.testing.assert_allclose(step["z"][step["id"].argsort()], z[ids.argsort()], rtol=1e-9)
