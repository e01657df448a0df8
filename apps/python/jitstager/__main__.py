"""The `jitstager` command of a pip installation."""

import os
import signal
import sys

from ._tree import program


def main() -> None:
    # Python ignores these, and the command would inherit that.
    signal.signal(signal.SIGPIPE, signal.SIG_DFL)
    signal.signal(signal.SIGXFSZ, signal.SIG_DFL)
    os.execv(program(), [program(), *sys.argv[1:]])


if __name__ == "__main__":
    main()
