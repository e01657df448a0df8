"""Times outputs of 1% of a species in one WarpX, by its own diagnostic and by a tap in turn.

It takes the deck, the number of rounds, and the file to write. That gets a line for each round with
the seconds of the diagnostic, of the tap, and of the synchronisation that both need first.
"""

import importlib
import sys
import time
from pathlib import Path

from jitstager._warpx import Species

deck, rounds, results = sys.argv[1:]
pywarpx = importlib.import_module("pywarpx")
callbacks = importlib.import_module("pywarpx.callbacks")
pywarpx.geometry.dims = "3"
library = pywarpx.libwarpx
library.initialize([sys.executable, deck, "warpx.synchronize_velocity_for_diagnostics=0"])
electrons = Species(library, "electrons", "m_e", "-q_e")
marks: list[float] = []
lines: list[str] = []


def tap() -> None:
    marks[:] = [time.perf_counter()]
    library.warpx.synchronize_velocity_with_position()
    marks.append(time.perf_counter())
    electrons.put()
    marks.append(time.perf_counter())


def note() -> None:
    start, synchronised, tapped = marks
    lines.append(f"{time.perf_counter() - tapped} {tapped - synchronised} {synchronised - start}\n")


callbacks.installafterstep(tap)
callbacks.installafterdiagnostics(note)
library.warpx.evolve(int(rounds) + 1)
electrons.close()
Path(results).write_text("".join(lines[1:]))  # The first round has the buffers' first use.
