"""Stagers that last as long as a `with` block."""

import collections
import contextlib
import os
import subprocess
import sys
import threading
from collections.abc import Iterator
from pathlib import Path
from typing import IO, Any, cast

from ._errors import Error, error_for
from ._steering import Out, flags_for
from ._tap import open_taps
from ._tree import program


class _Launcher:
    """`jitstager run`, with `cat` for its simulation.

    `cat` starts only once the stagers are ready, so its echo of a line tells us that they are.
    Closing its input ends the run, which also happens if this process is killed.
    """

    def __init__(self, flags: list[str]) -> None:
        pipe = subprocess.PIPE
        self._process = subprocess.Popen(
            [program(), "run", *flags, "--", "cat"],
            stdin=pipe,
            stdout=pipe,
            stderr=pipe,
            bufsize=0,
            env=os.environ,  # Without what MPI_Init has added behind Python's back.
            start_new_session=True,  # Ctrl-C is for Python, which closes the taps first.
        )
        self._input = cast(IO[bytes], self._process.stdin)
        self._messages: collections.deque[str] = collections.deque(maxlen=200)
        self._listener = threading.Thread(target=self._listen, daemon=True)
        self._listener.start()

    def _listen(self) -> None:
        for raw in cast(IO[bytes], self._process.stderr):
            self._messages.append(raw.decode(errors="replace"))
            sys.stderr.write(self._messages[-1])

    def is_ready(self) -> bool:
        with contextlib.suppress(BrokenPipeError):
            self._input.write(b"\n")
        return cast(IO[bytes], self._process.stdout).read(1) == b"\n"

    def finish(self) -> Error | None:
        with self._process:
            self._input.close()
            self._listener.join()
        status = self._process.returncode
        return error_for("".join(self._messages), is_mistake=status == 2) if status else None


@contextlib.contextmanager
def _joining(out: Path) -> Iterator[None]:
    before = os.environ.get("JITSTAGER_OUT")
    os.environ["JITSTAGER_OUT"] = str(out)
    try:
        yield
    finally:
        del os.environ["JITSTAGER_OUT"]
        os.environ.update({} if before is None else {"JITSTAGER_OUT": before})
        for tap in [tap for tap in open_taps if tap.out == str(out)]:
            tap.close()


@contextlib.contextmanager
def launch(
    out: Out, expression: str | None = None, *, comm: Any = None, **options: Any
) -> Iterator[Path]:
    """Runs stagers on this host. Taps opened in the block join them, and are closed at its end.

    The options are those of `jitstager run`, as in stagers=2 or set={"cut": -3}, and `source` for a
    snippet's text. With an mpi4py communicator it is collective, and rank 0 starts the stagers.
    """
    path = Path(out).absolute()
    leads = comm is None or comm.Get_rank() == 0

    def raise_everywhere(error: Error | None) -> None:
        if error := error if comm is None else comm.bcast(error):
            raise error

    with flags_for({"output": path, "expression": expression, **options}) as flags:
        launcher = _Launcher(flags) if leads else None
        try:
            raise_everywhere(launcher.finish() if launcher and not launcher.is_ready() else None)
            with _joining(path):
                yield path
            if comm is not None:
                comm.barrier()
        finally:
            failure = launcher.finish() if launcher else None
    raise_everywhere(failure)
