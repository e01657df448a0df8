"""Takes commands and tables from the manual's pages."""

import contextlib
import os
import re
import shlex
import signal
import subprocess
import sys
from pathlib import Path

from conftest import BUILD, ROOT


def run_page(page, **variables):
    """Runs all of a page's shell commands, as if in the root of the checkout."""
    blocks = re.findall(r"^```sh\n(.*?)^```", (ROOT / page).read_text(), re.S | re.M)
    # CI runs `./dev` itself.
    script = "\n".join(block for block in blocks if not block.startswith("./dev"))
    Path("build").symlink_to(BUILD)
    Path("apps").symlink_to(ROOT / "apps")
    path = os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]])
    shell = subprocess.Popen(
        ["bash", "-exc", script],
        env=os.environ | variables | {"PATH": path},
        start_new_session=True,
    )
    try:
        assert shell.wait(timeout=300) == 0
    finally:
        with contextlib.suppress(ProcessLookupError):
            os.killpg(shell.pid, signal.SIGTERM)


def rows_under(title):
    """The other program's text and our options, from each row of a table in the cookbook."""
    table = (ROOT / "docs/cookbook.md").read_text().partition(title)[2].partition("\n## ")[0]
    rows = re.findall(r"^\| (?:`region` of )?`(.+?)` \| `(.+?)` \|", table, re.M)
    return [(theirs.replace(r"\|", "|"), shlex.split(ours)) for theirs, ours in rows]
