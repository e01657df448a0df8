import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from dumps import read_dump, run_melt
from playwright.sync_api import sync_playwright
from processes import Cluster

ROOT = Path(__file__).resolve().parent.parent
EXAMPLES = ROOT / "apps" / "examples"
BUILD = Path(os.environ["JITSTAGER_BUILD"])
DUMPS = ROOT / "tests" / "formats" / "dumps"
PACKAGES = BUILD / "lib" / "python3" / "dist-packages"
sys.path.insert(0, str(PACKAGES))
WARPX = Path(os.environ.get("JITSTAGER_WARPX", "absent")) / "bin"
QUIET = ["--disable-background-networking", "--disable-component-update", "--disable-sync"]

needs_warpx = pytest.mark.skipif(
    not WARPX.exists() or not (BUILD / "libexec" / "jitstager-read-bp").exists(),
    reason="$JITSTAGER_WARPX names no WarpX, or this build has no ADIOS2",
)
needs_debians_lammps = pytest.mark.skipif(
    not (BUILD / "libexec" / "jitstager-lammps").exists(),
    reason="this build does not have Debian's LAMMPS, with its headers and examples",
)


@pytest.fixture
def jitstager(tmp_path, monkeypatch):
    """Runs the command in a directory of the test's own, and returns its standard output.

    For a command that is expected to fail, its errors follow.
    """
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("JITSTAGER_CACHE", str(tmp_path / "cache"))
    monkeypatch.setenv("PYTHONPATH", str(PACKAGES))
    monkeypatch.setenv("PYTHONDONTWRITEBYTECODE", "1")
    monkeypatch.setenv(
        "OMP_NUM_THREADS", "1"
    )  # With more, no two runs of WarpX have the same bits.

    def run(*arguments, status=0):
        command = [BUILD / "bin" / "jitstager", *map(str, arguments)]
        result = subprocess.run(command, capture_output=True, text=True, timeout=240, check=False)
        assert result.returncode == status, result.stdout + result.stderr
        return result.stdout + (result.stderr if status else "")

    return run


@pytest.fixture(scope="session")
def melt(tmp_path_factory):
    """The path of a dump that LAMMPS has written, and its frames."""
    path = run_melt(tmp_path_factory.mktemp("melt"))
    return path, read_dump(path)


@pytest.fixture(scope="session")
def programs(tmp_path_factory):
    """A directory with the stand-in simulation, and the library that injects faults."""
    folder = tmp_path_factory.mktemp("programs")
    sources = ROOT / "tests" / "runs"
    compiler = ["cc", "-O1", "-Wall", "-Wextra", "-Werror"]
    tap = [f"-I{BUILD}/include", f"-L{BUILD}/lib", f"-Wl,-rpath,{BUILD}/lib", "-lsmarttap"]
    for words in (
        [sources / "simulation.c", "-o", "simulation", "-pthread", *tap],
        [sources / "fault.c", "-o", "fault.so", "-shared", "-fPIC", "-ldl"],
    ):
        subprocess.run([*compiler, *words], cwd=folder, check=True)
    return folder


@pytest.fixture
def cluster(jitstager, programs, tmp_path, monkeypatch):
    monkeypatch.delenv("JITSTAGER_OUT", raising=False)
    for name, value in {
        "OMPI_ALLOW_RUN_AS_ROOT": "1",
        "OMPI_ALLOW_RUN_AS_ROOT_CONFIRM": "1",
        "OMPI_MCA_rmaps_base_oversubscribe": "1",
        "OMPI_MCA_hwloc_base_binding_policy": "none",
        "PRTE_MCA_rmaps_default_mapping_policy": ":oversubscribe",
        "PRTE_MCA_hwloc_default_binding_policy": "none",
        "OMPI_MCA_pml": "ob1",
        "OMPI_MCA_btl": "self,vader",
        "OMPI_MCA_ess_singleton_isolated": "1",
        # What killed jobs leave behind then goes with the test's directory.
        "OMPI_MCA_btl_vader_backing_directory": str(tmp_path),
        "OMPI_MCA_orte_tmpdir_base": str(tmp_path),
    }.items():
        monkeypatch.setenv(name, value)
    cluster = Cluster(BUILD / "bin" / "jitstager", programs)
    yield cluster
    cluster.end()


@pytest.fixture(scope="module")
def browser():
    if shutil.which("chromium") is None:
        pytest.skip("there is no chromium on PATH, and conda-forge has none")
    with sync_playwright() as driver:
        yield driver.chromium.launch(executable_path=shutil.which("chromium"), args=QUIET)
