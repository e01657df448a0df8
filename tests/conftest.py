import os
import subprocess
import sys
from pathlib import Path

import pytest
from dumps import read_dump, run_melt

ROOT = Path(__file__).resolve().parent.parent
EXAMPLES = ROOT / "apps" / "examples"
BUILD = Path(os.environ["JITSTAGER_BUILD"])
DUMPS = ROOT / "tests" / "formats" / "dumps"
PACKAGES = BUILD / "lib" / "python3" / "dist-packages"
sys.path.insert(0, str(PACKAGES))


@pytest.fixture
def jitstager(tmp_path, monkeypatch):
    """Runs the command in a directory of the test's own, and returns its standard output.

    For a command that is expected to fail, its errors follow.
    """
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("JITSTAGER_CACHE", str(tmp_path / "cache"))
    monkeypatch.setenv("PYTHONPATH", str(PACKAGES))
    monkeypatch.setenv("PYTHONDONTWRITEBYTECODE", "1")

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
