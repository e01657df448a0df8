import os
import subprocess
from pathlib import Path

import pytest
from dumps import read_dump, run_melt

BUILD = Path(os.environ["JITSTAGER_BUILD"])
DUMPS = Path(__file__).parent.parent / "formats" / "dumps"


@pytest.fixture
def jitstager(tmp_path, monkeypatch):
    """Runs the command in a directory of the test's own, and returns its standard output."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("JITSTAGER_CACHE", str(tmp_path / "cache"))

    def run(*arguments):
        command = [BUILD / "bin" / "jitstager", *map(str, arguments)]
        result = subprocess.run(command, capture_output=True, text=True, timeout=240, check=False)
        assert result.returncode == 0, result.stderr
        return result.stdout

    return run


@pytest.fixture(scope="session")
def melt(tmp_path_factory):
    """The path of a dump that LAMMPS has written, and its frames."""
    path = run_melt(tmp_path_factory.mktemp("melt"))
    return path, read_dump(path)
