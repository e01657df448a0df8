"""The commands that steer a live run, as functions. Keyword arguments are their options."""

import contextlib
import json
import os
import subprocess
import sys
import tempfile
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import numpy as np

from ._errors import error_for
from ._tree import program

Out = str | os.PathLike[str]


def as_text(value: Any) -> str:
    return str(value).lower() if isinstance(value, bool | np.bool_) else str(value)


def _flags(name: str, value: Any) -> list[str]:
    flag = "--" + name.rstrip("_").replace("_", "-")
    if value is None or isinstance(value, bool):
        return [flag] if value else []
    if isinstance(value, Mapping):
        return [f"{flag}={key}={as_text(item)}" for key, item in value.items()]
    return [f"{flag}={item}" for item in (value if isinstance(value, list | tuple) else [value])]


@contextlib.contextmanager
def flags_for(options: Mapping[str, Any]) -> Iterator[list[str]]:
    """`source` is a snippet's text, which lies in a file for as long as this lasts."""
    options = dict(options)
    with tempfile.TemporaryDirectory() as folder:
        if (source := options.pop("source", None)) is not None:
            path = Path(folder) / "snippet.c"
            path.write_text(source, encoding="utf-8")
            options["snippet"] = [path, *filter(None, [options.get("snippet")])]
        yield [flag for name, value in options.items() for flag in _flags(name, value)]


def run_command(command: str, out: Out, options: Mapping[str, Any], *words: str) -> str:
    with flags_for(options) as flags:
        result = subprocess.run(
            [program(), command, os.path.abspath(out), *words, *flags],
            capture_output=True,
            encoding="utf-8",
            errors="replace",
            check=False,
        )
    if result.returncode != 0:
        raise error_for(result.stderr, is_mistake=result.returncode == 2)
    sys.stderr.write(result.stderr)
    return result.stdout


def ask(command: str, out: Out, options: Mapping[str, Any], *words: str) -> Any:
    return json.loads(run_command(command, out, options, *words, "--json"))


def swap(out: Out, expression: str | None = None, **options: Any) -> list[dict[str, Any]]:
    """Gives a live run a new operator: an expression, a `snippet` file, or its `source` text.

    Returns each stream's `version` and `first_step`. Raises SnippetError if it is refused.
    """
    return list(ask("swap", out, {"expression": expression, **options})["changes"])


def set(
    out: Out,
    values: Mapping[str, float] | None = None,
    /,
    *,
    stream: str | None = None,
    at_step: int | None = None,
    **more: float,
) -> list[dict[str, Any]]:
    """Changes a live run's PARAMs, as in set("out", cut=-2.5). Returns what swap does."""
    words = [f"{name}={as_text(value)}" for name, value in {**(values or {}), **more}.items()]
    return list(ask("set", out, {"stream": stream, "at_step": at_step}, *words)["changes"])


def try_filter(out: Out, expression: str | None = None, **options: Any) -> dict[str, Any]:
    """Runs a candidate on a live run's next step, and returns what `jitstager try --json` does."""
    return dict(ask("try", out, {"expression": expression, **options}))


def trigger(out: Out, stream: str | None = None) -> None:
    """Fires a live run's trigger, so that the steps round now are stored."""
    ask("trigger", out, {"stream": stream})


def stop(out: Out) -> None:
    """Asks a live run's simulation to end its run in good order."""
    ask("stop", out, {})


def status(out: Out) -> dict[str, Any]:
    """A live run's state, as `jitstager status --json` gives it."""
    return dict(ask("status", out, {}))
