"""Short ways to run the command on the sample inputs, and to read what it says."""

import json
import subprocess
from pathlib import Path
from typing import Any

from conftest import BUILD, ROOT

INPUTS = ROOT / "tests" / "formats" / "inputs"


def warnings_of(*arguments: str | Path) -> str:
    """The standard error of a command that must succeed."""
    command = [BUILD / "bin" / "jitstager", *arguments]
    result = subprocess.run(command, capture_output=True, text=True, timeout=240, check=False)
    assert result.returncode == 0, result.stderr
    return result.stderr


def checked(jitstager: Any, path: str | Path, *options: str | Path) -> dict[str, Any]:
    """What `check` finds in the only stream of an input."""
    (stream,) = json.loads(jitstager("check", "--on", path, *options, "--json"))["streams"]
    return dict(stream)
