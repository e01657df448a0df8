"""The examples in each language, built as outside projects, all store the same particles."""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import h5py
import numpy as np
import pytest
from conftest import BUILD, EXAMPLES, PACKAGES, needs_debians_lammps
from dumps import MELT, read_dump, read_run

TAPS = EXAMPLES / "taps"
DENSITY = [[11, 12, 13], [21, 22, 23]]


def call(*command, **options):
    subprocess.run(list(map(str, command)), check=True, timeout=600, **options)


@pytest.fixture(scope="module")
def built(tmp_path_factory):
    folder = tmp_path_factory.mktemp("examples")
    strict = "-Wall -Wextra -Werror"
    flags = [f"-DCMAKE_{language}_FLAGS={strict}" for language in ("C", "CXX")]
    flags.append(f"-DCMAKE_Fortran_FLAGS={strict} -std=f2018 -O2 -fcheck=bounds,pointer")
    call("cmake", "-S", TAPS, "-B", folder, f"-DCMAKE_PREFIX_PATH={BUILD}", *flags)
    call("cmake", "--build", folder)
    return folder


def expect_drift(out="out"):
    steps = read_run(out)
    assert [step["summary"]["timestep"] for step in steps] == [0, 10, 20]
    for index, step in enumerate(steps):
        ids = np.arange(52 - 10 * index, 101)
        assert step["id"].dtype == np.int64
        assert step["id"].tolist() == ids.tolist()
        assert step["x"].tolist() == (ids - 1 + 10 * index).tolist()
        assert step["y"].tolist() == ((ids - 1) % 10).tolist()
    with h5py.File(f"{out}/atoms_000002.h5") as file:
        assert file["data/2"].attrs["time"] == 10
        return {name: mesh[()].tolist() for name, mesh in file["data/2"].get("meshes", {}).items()}


@pytest.mark.parametrize("language", ["c", "cpp", "fortran"])
def test_an_example_stores_its_particles_and_also_runs_alone(jitstager, built, language):
    program = built / f"drift_{language}"
    said = jitstager("run", "-e", "x > 50", "--when-late", "wait", "-o", "out", "--", program)
    assert expect_drift() == ({} if language == "c" else {"density": DENSITY})
    assert said == ("The last column of the last step: 13.0 23.0\n" * (language == "fortran"))
    assert subprocess.check_output(program, timeout=60) == b""


def test_the_python_example_is_a_whole_run(jitstager):
    said = subprocess.check_output([sys.executable, TAPS / "drift.py"], text=True, timeout=120)
    expect_drift()
    assert said.splitlines()[0] == "0 49 75.0"


def test_mistakes_in_cpp_throw_and_leave_gaps(jitstager):
    paths = [f"-I{BUILD}/include", f"-L{BUILD}/lib", f"-Wl,-rpath,{BUILD}/lib"]
    call("c++", "-std=c++17", Path(__file__).with_name("wrapper.cpp"), *paths, "-lsmarttap")
    said = jitstager("run", "-o", "out", "--", "./a.out", status=1)
    assert "'shorter' is not as long" in said and "'x' is given twice" in said
    assert jitstager("ls", "out").count("the step was left without end()") == 2
    assert jitstager("export", "out", "--to", "csv").split()[1:] == ["2,7,1", "2,7,2", "2,7,3"]


def build_fortran(built, in_place_of_y):
    text = (TAPS / "drift.f90").read_text()
    Path("changed.f90").write_text(text.replace('view("y", y)', in_place_of_y))
    module = [f"-I{built}/jitstager_modules", f"-L{built}", "-ljitstager_fortran"]
    links = [f"-L{BUILD}/lib", f"-Wl,-rpath,{BUILD}/lib", "-lsmarttap"]
    call("gfortran", "changed.f90", *module, *links)


def test_fortran_views_need_a_pointer_and_a_scalar_is_one_cell(jitstager, built):
    with pytest.raises(subprocess.CalledProcessError):
        build_fortran(built, 'view("y", particles%y)')
    build_fortran(built, 'write("t", timestep)')
    jitstager("run", "-o", "out", "--", "./a.out")
    with h5py.File("out/atoms_000002.h5") as file:
        assert file["data/2/meshes/t"][()].tolist() == [20]


def test_a_mistake_in_fortran_leaves_a_gap_and_stops_nothing(jitstager, built):
    build_fortran(built, 'field("y", particles(1 + timestep/20:)%y)')
    said = jitstager("run", "-o", "out", "--", "./a.out", status=1)
    assert "the column 'y' is not as long as the others" in said
    assert len(read_run("out")) == 2


@pytest.fixture
def adios2_program(monkeypatch):
    if not (BUILD / "lib/libsmarttap_adios2.so").exists():
        pytest.skip(
            "this build has no ADIOS2; `./dev test` installs it where micromamba is on PATH"
        )
    monkeypatch.setenv("ADIOS2_PLUGIN_PATH", str(BUILD / "lib"))
    return BUILD / "tests/drift_adios2"


@pytest.mark.parametrize("ranks", [1, 4])
def test_an_adios2_program_is_tapped_by_its_xml_alone(jitstager, adios2_program, ranks):
    script = f'exec "$0" "$1" $OMPI_COMM_WORLD_RANK$PMI_RANK {ranks}'
    job = ["mpirun", "-np", ranks, "sh", "-c", script] if ranks > 1 else []
    jitstager("run", "-e", "x > 50", "-o", "out", "--", *job, adios2_program, TAPS / "adios2.xml")
    assert expect_drift() == {"density": DENSITY, "bins": [7, 8, 9], "timestep": [20], "time": [10]}
    assert not Path("drift.bp").exists()


def test_the_adios2_engine_takes_its_parameters(jitstager, adios2_program):
    given = {"Stream": "ions", "Columns": "id, x", "Order": "Fortran", "Timestep": "none"}
    more = "".join(f'<parameter key="{key}" value="{value}"/>' for key, value in given.items())
    text = (TAPS / "adios2.xml").read_text()
    Path("own.xml").write_text(text.replace("</engine>", more + "</engine>"))
    jitstager("run", "-o", "out", "--", adios2_program, "own.xml")
    with h5py.File("out/ions_000002.h5") as file:
        assert file["data/2"].attrs["timestep"] == 2
        assert file["data/2/particles/ions"].attrs["attr_code"] == b"drift"
        assert file["data/2/meshes/y"].shape == (100,)
        assert file["data/2/meshes/density"][()].tolist() == [[11, 13, 22], [12, 21, 23]]


@needs_debians_lammps
def test_lammps_is_tapped_through_its_own_python_module(jitstager, melt, monkeypatch):
    # Only that one of the system's packages, whose numpy is not ours.
    Path("lammps").symlink_to("/usr/lib/python3/dist-packages/lammps")
    monkeypatch.setenv("PYTHONPATH", os.pathsep.join([str(PACKAGES), "."]))
    lines = [line for line in MELT.splitlines() if not line.startswith(("comp", "dump", "run"))]
    Path("in.setup").write_text(
        "\n".join(lines) + "\nrun 25  # The script's own runs are tapped.\n"
    )
    example = [sys.executable, EXAMPLES / "tap_lammps.py", "in.setup", 10, 1]
    jitstager("run", "-e", "c_pe > -5.5", "-o", "out", "--", *example)
    steps = read_run("out")
    assert [step["summary"]["timestep"] for step in steps] == [10, 20, 30]
    # The run that follows builds its neighbour lists anew, and so rounds otherwise.
    for step, frame in zip(steps[:2], melt[1][1:3], strict=True):
        kept = frame["c_pe"] > -5.5
        assert 0 < kept.sum() < len(kept)
        for name in ("id", "x", "z", "vx", "c_pe"):
            np.testing.assert_array_equal(step[name], frame[name][kept])


# What LAMMPS's own modify.cpp does with each fix's header.
SITE_MAIN = """
#include <mpi.h>
#include "fix_smarttap.h"
#include "input.h"
#include "modify.h"
using namespace LAMMPS_NS;
int main(int count, char** words) {
  MPI_Init(&count, &words);
  auto* lammps = new LAMMPS(count, words, MPI_COMM_WORLD);
#define FIX_CLASS
#define FixStyle(key, Class) (*lammps->modify->fix_map)[#key] = \\
  [](LAMMPS* owner, int n, char** given) -> Fix* { return new Class(owner, n, given); };
#include "fix_smarttap.h"
  lammps->input->file();
  delete lammps;
  MPI_Finalize();
}
"""


@needs_debians_lammps
def test_the_installed_fix_builds_beside_lammps_own_headers(jitstager):
    shutil.copytree(BUILD / "share/jitstager/lammps", "src")
    Path("src/main.cpp").write_text(SITE_MAIN)
    flags = ["-std=c++17", "-DOMPI_SKIP_MPICXX", "-I/usr/include/lammps", f"-I{BUILD}/include"]
    flags += ["-include", EXAMPLES.parent / "lammps/fmt_shim.hpp"]
    links = [f"-L{BUILD}/lib", f"-Wl,-rpath,{BUILD}/lib", "-lsmarttap", "-llammps", "-lfmt"]
    call("mpicxx", *flags, *Path("src").glob("*.cpp"), *links)
    Path("in.site").write_text(MELT.replace("run 70", "fix atoms all smarttap 10 id c_pe\nrun 20"))
    jitstager("run", "-o", "out", "--", "./a.out", "-in", "in.site")
    for step, frame in zip(read_run("out"), read_dump("melt.dump"), strict=True):
        np.testing.assert_array_equal(step["c_pe"], frame["c_pe"])


@pytest.mark.parametrize("style", ["verlet", "respa 2 2"])
@needs_debians_lammps
def test_the_fix_marks_the_phases_of_every_timestep(jitstager, style):
    Path("spy.c").write_text(
        "#include <stdio.h>\nint smarttap_phase(void *tap, int phase) {"
        ' FILE *log = fopen("marks", "a"); fputc("FC"[phase], log); return fclose(log); }'
    )
    call("cc", "-shared", "-fPIC", "spy.c", "-o", "spy.so")
    tapped = f"fix atoms all smarttap 10 id\nrun_style {style}\nrun 20"
    Path("in.site").write_text(MELT.replace("run 70", tapped))
    spied = ["env", "LD_PRELOAD=./spy.so", BUILD / "bin/jitstager", "lammps", "--attach"]
    jitstager("run", "-o", "out", "--", *spied, "-o", "out", "--", "-in", "in.site")
    # rRESPA computes forces at its outer level, and twice at its inner one.
    marks = re.sub("C+", "C", Path("marks").read_text())
    assert marks == "FC" * (20 if style == "verlet" else 60)
