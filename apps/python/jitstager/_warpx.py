"""Runs a deck in pywarpx for `jitstager warpx`, and gives species to taps from WarpX's own tiles.

The columns are those that WarpX's openPMD diagnostic would give, with the same bits.
"""

import importlib
import importlib.util
import json
import math
import os
import signal
import sys
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from ._descriptions import Column
from ._tap import Tap


def _warn(text: str) -> None:
    print(f"smarttap: warning: {text}", file=sys.stderr)


def _evaluate(library: Any, expression: str) -> float:
    """The value of an expression of the deck, which may use its my_constants."""
    table = library.amr.ParmParse("jitstager_driver")
    table.add("expression", expression)
    value: float = table.get_real("expression")
    table.remove("expression")
    return value


class Interval(NamedTuple):
    """One of the slices in a diagnostic's `intervals`: PERIOD, START:STOP or START:STOP:PERIOD."""

    start: float
    stop: float
    period: float

    @classmethod
    def parse(cls, library: Any, text: str) -> "Interval":
        parts = [part.strip() for part in text.split(":")]
        parts = ["", "", *parts] if len(parts) == 1 else [*parts, ""]
        start, stop, period = (
            round(_evaluate(library, part)) if part else usual
            for part, usual in zip(parts, (0, math.inf, 1), strict=False)
        )
        return cls(start, stop, period)

    def contains(self, step: int) -> bool:
        is_within = self.period > 0 and self.start <= step <= self.stop
        return is_within and (step - self.start) % self.period == 0


class Species:
    def __init__(self, library: Any, name: str, mass: str, charge: str) -> None:
        self._name = name
        self._library = library
        self._particles = library.warpx.multi_particle_container().get(name)
        self._tap = Tap(name, library.libwarpx_so.getMyProc(), library.libwarpx_so.getNProcs())
        kilograms = _evaluate(library, mass)
        nothing = np.empty(0)
        # WarpX keeps a velocity, which the tap multiplies by the mass.
        self._columns = {
            "id": Column("id"),
            **{axis: Column(f"position/{axis}", (1,)) for axis in "xyz"},
            "charge": Column("charge", (0, 0, 1, 1)),
            "mass": Column("mass", (0, 1)),
            **{
                f"momentum_{a}": Column(f"momentum/{a}", (1, 1, -1), scale=kilograms) for a in "xyz"
            },
            "weighting": Column("weighting", (-1,) if library.geometry_dim == "2d" else ()),
        }
        self._empty: dict[str, Any] = dict.fromkeys(self._columns, nothing)
        self._empty |= {"id": np.empty(0, np.uint64), "mass": kilograms}
        self._empty["charge"] = _evaluate(library, charge)
        if library.geometry_dim == "2d":
            self._empty["y"] = 0.0
        renamed = {"w": "weighting", "ux": "momentum_x", "uy": "momentum_y", "uz": "momentum_z"}
        names = [renamed.get(own, own) for own in self._particles.real_soa_names]
        known = {*self._columns, "r", "theta"}
        self._components = {own: index for index, own in enumerate(names) if own in known}
        if others := sorted({*names, *self._particles.int_soa_names} - known):
            _warn(f"stream {name}: {', '.join(others)} are left out; --binary would give them")

    def _tiles(self) -> Iterator[dict[str, Any]]:
        for level in range(self._library.warpx.finest_level + 1):
            for tile in self._particles.iterator(level=level):
                arrays = tile.soa()
                columns = {name: arrays.get_real_data(i) for name, i in self._components.items()}
                columns["id"] = arrays.get_idcpu_data()
                if "theta" in columns:
                    r, theta = np.asarray(columns.pop("r")), np.asarray(columns.pop("theta"))
                    columns |= {"x": r * np.cos(theta), "y": r * np.sin(theta)}
                yield columns

    def put(self) -> None:
        warpx = self._library.warpx
        try:
            self._tap.put(
                warpx.getistep(0),
                self._empty,
                tiles=self._tiles(),
                columns=self._columns,
                time=warpx.gett_new(0),
                units="si",
                attributes={"dt": warpx.getdt(0)},
            )
        except Exception as error:  # WarpX would abort on it. The step has become a gap.
            _warn(f"stream {self._name}: {error!r}")

    def pass_stop_on(self) -> None:
        """WarpX's ranks agree on a break signal that rank 0 has had."""
        if self._tap.stop_requested:
            signal.raise_signal(int(os.environ["JITSTAGER_STOP_SIGNAL"]))

    @property
    def interval_requested(self) -> int:
        return self._tap.interval_requested

    def close(self) -> None:
        self._tap.close()


class Output:
    """Gives the species at the timesteps at which the diagnostic would have written them."""

    def __init__(self, library: Any, settings: dict[str, Any]) -> None:
        self._warpx = library.warpx
        self._synchronizes: bool = settings["synchronizes"]
        texts = settings["intervals"].split(",")
        self._intervals = [Interval.parse(library, text) for text in texts if text.strip()]
        self._last: dict[Species, int] = {}
        # Several ranks can agree on a new interval only by mpi4py.
        has_ranks = library.libwarpx_so.getNProcs() > 1
        has_mpi4py = has_ranks and importlib.util.find_spec("mpi4py") is not None
        self._takes_interval = has_mpi4py or not has_ranks
        self._world = importlib.import_module("mpi4py.MPI").COMM_WORLD if has_mpi4py else None
        self.species = [Species(library, **one) for one in settings["species"]]

    def put_if_due(self) -> None:
        timestep = self._warpx.getistep(0)
        requested = [one.interval_requested if self._takes_interval else 0 for one in self.species]
        if self._world is not None:
            requested = self._world.bcast(requested)
        is_usual = any(interval.contains(timestep) for interval in self._intervals)
        self.put(
            [
                species
                for species, every in zip(self.species, requested, strict=True)
                if (timestep % every == 0 if every else is_usual)
            ]
        )
        for species in self.species:
            species.pass_stop_on()

    def put(self, due: list[Species]) -> None:
        timestep = self._warpx.getistep(0)
        due = [species for species in due if self._last.get(species) != timestep]
        if due and self._synchronizes:
            # As WarpX does for a diagnostic, since velocities are otherwise half a timestep behind.
            self._warpx.synchronize_velocity_with_position()
        for species in due:
            self._last[species] = timestep
            species.put()


def main(request: str) -> None:
    """Without arguments for WarpX, it only prints what kind of build this one is."""
    job = json.loads(request)
    pywarpx = importlib.import_module("pywarpx")
    pywarpx.geometry.dims = job["dims"]
    library = pywarpx.libwarpx
    build = library.libwarpx_so.Config
    can_read = build.precision_particles == "DOUBLE" and not build.have_gpu
    if not job["arguments"]:
        print("has_mpi" if build.have_mpi else "", "can_read_in_place" if can_read else "")
        return
    settings = job["in_place"]
    if settings and not can_read:
        sys.exit("this WarpX keeps its particles on a GPU or in single precision; give --binary")
    library.initialize([sys.executable, *job["arguments"]])
    if not settings:
        library.warpx.evolve(-1)
        return
    output = Output(library, settings)
    if settings["at_start"]:
        output.put_if_due()
    importlib.import_module("pywarpx.callbacks").installafterstep(output.put_if_due)
    library.warpx.evolve(-1)
    if settings["at_end"]:
        output.put(output.species)
    for species in output.species:
        species.close()
