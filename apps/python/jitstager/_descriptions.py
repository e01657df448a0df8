"""What a simulation can say of its box, its columns and its arrays."""

from collections.abc import Sequence
from typing import NamedTuple

from numpy.typing import ArrayLike


class Box(NamedTuple):
    """The whole simulation's box. `tilt` is xy, xz and yz, and `boundary` has LAMMPS's flags."""

    lo: Sequence[float]
    hi: Sequence[float]
    boundary: str = "pp pp pp"
    tilt: Sequence[float] | None = None


class Slab(NamedTuple):
    """One rank's cells of a global array of that `shape`, from the indices `offset` on."""

    cells: ArrayLike
    shape: Sequence[int]
    offset: Sequence[int]


class Column(NamedTuple):
    """A column's openPMD record, such as "momentum/x", and its unit.

    `dimension` has the powers of length, mass, time, current, temperature, amount and luminous
    intensity, of which the last may be left out. Doubles are multiplied by `scale` on reading.
    """

    openpmd_name: str | None = None
    dimension: Sequence[float] = ()
    unit_si: float = 1.0
    scale: float = 1.0


class Mesh(NamedTuple):
    """An array's grid, and what else openPMD says of it.

    The first four have a value for each axis, except that in the geometry "thetaMode" the first
    axis, which counts modes, has none. `position` is the staggering, from 0 to 1, and `record` is
    the array's openPMD name, such as "E/y". The unit is given as for a Column.
    """

    origin: Sequence[float]
    spacing: Sequence[float]
    axis_labels: Sequence[str] = ()
    position: Sequence[float] = ()
    record: str = ""
    geometry: str = ""
    geometry_parameters: str = ""
    dimension: Sequence[float] = ()
    unit_si: float = 1.0
    time_offset: float = 0.0
