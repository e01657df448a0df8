"""Where the command and the libraries are."""

from pathlib import Path


def prefix() -> Path:
    """The folder that has bin, include and lib; give it to CMake as CMAKE_PREFIX_PATH."""
    for folder in Path(__file__).absolute().parents:
        if (folder / "libexec" / "jitstager-stage").exists():
            return folder
    raise ImportError("this package has no binaries; install it with `pip install .`, without -e")


def program() -> str:
    return str(prefix() / "bin" / "jitstager")
