"""The simulation's end of a stream."""

import ctypes
import math
import operator
import os
import threading
import warnings
import weakref
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from ._columns import Array, as_columns, as_values
from ._descriptions import Box, Column, Mesh, Slab
from ._errors import TapWarning, UsageError
from ._native import INVALID, OK, TYPES, CMesh, CSlab, doubles, from_c, indices, library, to_c

open_taps: "weakref.WeakSet[Tap]" = weakref.WeakSet()


def _powers(dimension: Sequence[float]) -> Any:
    if len(dimension) > 7:
        raise UsageError("a dimension has at most seven powers")
    return (ctypes.c_double * 7)(*dimension)


def _as_slabs(name: str, array: Slab | Sequence[Slab] | ArrayLike) -> list[Slab]:
    if isinstance(array, Slab):
        return [array]
    if isinstance(array, list | tuple) and array and all(isinstance(one, Slab) for one in array):
        return list(array)
    cells = np.atleast_1d(as_values(name, array))
    return [Slab(cells, cells.shape, [0] * cells.ndim)]


def _triple(values: Sequence[float]) -> Any:
    if len(values) != 3:
        raise UsageError("a box's lo, hi and tilt have three values each")
    return (ctypes.c_double * 3)(*values)


class Tap:
    """Joins the run that $JITSTAGER_OUT names; outside a run it does nothing.

    Give `rank` and `ranks`, or an mpi4py communicator, of which it only asks those two. Wrong calls
    raise UsageError. Failures of the system are TapWarnings, so that the simulation goes on.
    """

    def __init__(self, stream: str = "atoms", rank: int = 0, ranks: int = 1, *, comm: Any = None):
        if comm is not None:
            rank, ranks = comm.Get_rank(), comm.Get_size()
        self.out = os.environ.get("JITSTAGER_OUT")
        self._c = library("smarttap")
        self._lock = threading.RLock()
        self._handle = ctypes.c_void_p()
        code = self._c.smarttap_open(ctypes.byref(self._handle), to_c(stream), rank, ranks)
        self._closer = weakref.finalize(self, self._c.smarttap_close, self._handle)
        # At exit the library closes it, and does not wait long for ranks that may have died.
        self._closer.atexit = False
        open_taps.add(self)
        self._check(code)

    @property
    def active(self) -> bool:
        """Whether it belongs to a run, and so it is worth preparing data for it."""
        return bool(self._c.smarttap_active(self._handle))

    def reserve(self, nbytes: int) -> None:
        """Readies memory, in the background, for a first step of at most this many bytes."""
        with self._lock:
            self._call("reserve", operator.index(nbytes))

    def put(
        self,
        timestep: int,
        records: Any = None,
        *,
        time: float | None = None,
        box: Box | tuple[Sequence[float], Sequence[float]] | None = None,
        units: str | None = None,
        attributes: Mapping[str, float | str] | None = None,
        arrays: Mapping[str, Slab | Sequence[Slab] | ArrayLike] | None = None,
        tiles: Iterable[Any] | None = None,
        columns: Mapping[str, Column] | None = None,
        meshes: Mapping[str, Mesh] | None = None,
    ) -> None:
        """Gives one step. Every rank gives every step, and has its arrays back on return.

        `records` is a structured array, a pandas frame, or a mapping of names to arrays. The key
        "x,y,z" names the columns of an array of shape (n, 3); under one name they are "name[1]" to
        "name[3]". A step that raises becomes a gap, so that the ranks stay in step.

        `tiles` gives more records, a piece at a time. Each has the columns of the first piece, but
        may leave out the constants. `columns` and `meshes` describe columns and arrays by name.
        """
        with self._lock:
            try:
                when = operator.index(timestep), math.nan if time is None else float(time)
            except (TypeError, ValueError):
                when = None
            self._call("begin", *(when or (0, math.nan)))
            try:
                if when is None:
                    raise UsageError("the timestep must be an integer, and the time a number")
                self._describe(box, units, attributes or {})
                if unknown := (meshes or {}).keys() - (arrays or {}).keys():
                    raise UsageError(f"`meshes` describes '{min(unknown)}', which is no array")
                for name, array in (arrays or {}).items():
                    self._write(name, _as_slabs(name, array), (meshes or {}).get(name))
                more = iter(() if tiles is None else tiles)
                first, count = as_columns(next(more, {}) if records is None else records)
                self._point_at(first)
                for name, column in (columns or {}).items() if first else ():
                    self._describe_column(name, column)
                if tiles is not None:
                    self._give_tiles(dict(first), count, more)
                    count = 0
            except BaseException as error:
                self._c.smarttap_abandon(self._handle, repr(error).encode(errors="replace"))
                if isinstance(error, TypeError):
                    raise UsageError(f"an argument has the wrong type: {error}") from error
                raise
            self._call("end", count)
            self._pass_warning_on()

    def phase(self, *, computes: bool) -> None:
        """Marks where the simulation begins to compute or to communicate, for --schedule phase."""
        with self._lock:
            self._call("phase", 0 if computes else 1)

    def flush(self) -> None:
        """Returns once every step is stored or spilled."""
        with self._lock:
            self._call("flush")
            self._pass_warning_on()

    def close(self) -> None:
        """Flushes, and leaves the run."""
        with self._lock:
            if not self._closer.alive:
                return
            try:
                self.flush()
            finally:
                code = self._closer()
                self._handle = ctypes.c_void_p()
            self._check(code or OK)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def _describe(self, box: Any, units: str | None, attributes: Mapping[str, float | str]) -> None:
        if isinstance(box, Mapping):
            raise UsageError("give the box as Box(lo, hi, boundary, tilt), or as (lo, hi)")
        if box is not None:
            lo, hi, boundary, tilt = Box(*box)
            tilts = None if tilt is None else _triple(tilt)
            self._call("box", _triple(lo), _triple(hi), tilts, to_c(boundary))
        if units is not None:
            self._call("units", to_c(units))
        for name, value in attributes.items():
            if isinstance(value, str):
                self._call("text_attribute", to_c(name), to_c(value))
                continue
            self._call("attribute", to_c(name), float(value))
            if isinstance(value, int | np.integer) and int(value) != float(value):
                advice = "give it as a str to keep every digit"
                message = f"the attribute '{name}' is a double, which rounds {value}; {advice}"
                warnings.warn(message, TapWarning, stacklevel=3)

    def _point_at(self, columns: list[tuple[str, Array]]) -> None:
        for name, values in columns:
            stride = values.strides[0] if values.ndim else 0
            self._call("field", to_c(name), TYPES.index(values.dtype), values.ctypes.data, stride)

    def _describe_column(self, name: str, column: Column) -> None:
        self._call("unit", to_c(name), float(column.unit_si), _powers(column.dimension))
        if column.openpmd_name is not None:
            self._call("openpmd_name", to_c(name), to_c(column.openpmd_name))
        if column.scale != 1:
            self._call("scale", to_c(name), float(column.scale))

    def _give_tiles(self, held: dict[str, Array], count: int, more: Iterable[Any]) -> None:
        """`held` keeps alive the arrays that the tap points at."""
        needed = {name for name, values in held.items() if values.ndim}
        self._call("chunk", count)
        for tile in more:
            columns, count = as_columns(tile)
            if missing := needed.difference(name for name, _ in columns):
                raise UsageError(f"a tile lacks the column '{min(missing)}'")
            needed.update(name for name, values in columns if values.ndim)
            held.update(columns)
            self._point_at(columns)
            self._call("chunk", count)

    def _describe_mesh(self, name: str, mesh: Mesh, dimensions: int) -> None:
        axes = len(mesh.axis_labels) or dimensions
        position = mesh.position if len(mesh.position) else [0.0] * axes
        if axes > dimensions or not len(mesh.origin) == len(mesh.spacing) == len(position) == axes:
            raise UsageError(
                f"the mesh '{name}' needs an origin, spacing and position for each axis"
            )
        modes = dimensions - axes
        origin, spacing = [0.0] * modes + list(mesh.origin), [1.0] * modes + list(mesh.spacing)
        self._call("grid", to_c(name), doubles(origin), doubles(spacing))
        texts = mesh.record, mesh.geometry, mesh.geometry_parameters, ",".join(mesh.axis_labels)
        described = CMesh(
            *(to_c(text) if text else None for text in texts),
            doubles(position),
            mesh.unit_si,
            _powers(mesh.dimension),
            mesh.time_offset,
        )
        self._call("describe_mesh", to_c(name), described)

    def _write(self, name: str, slabs: list[Slab], mesh: Mesh | None) -> None:
        declared = None
        for given, shape, offset in slabs:
            cells = np.atleast_1d(as_values(name, given))
            if not len(shape) == len(offset) == cells.ndim:
                raise UsageError(f"the shape and offset of '{name}' need {cells.ndim} values each")
            if declared is None:
                declared = cells.dtype, tuple(shape)
                self._call(
                    "array", to_c(name), TYPES.index(cells.dtype), cells.ndim, indices(shape)
                )
                if mesh is not None:
                    self._describe_mesh(name, mesh, cells.ndim)
            if declared != (cells.dtype, tuple(shape)):
                raise UsageError(f"the slabs of '{name}' differ in their type or the array's shape")
            is_fortran = np.isfortran(cells)
            cells = cells if is_fortran else np.ascontiguousarray(cells)
            slab = CSlab(cells.ndim, indices(offset), indices(cells.shape), order=is_fortran)
            self._call("write", to_c(name), slab, cells.ctypes.data)

    def _call(self, name: str, *arguments: Any) -> None:
        if not self._closer.alive:
            raise UsageError("the tap is closed")
        self._check(getattr(self._c, f"smarttap_{name}")(self._handle, *arguments))

    def _check(self, code: int) -> None:
        if code == INVALID:
            raise UsageError(from_c(self._c.smarttap_error(self._handle)))
        if code != OK:
            warnings.warn(from_c(self._c.smarttap_error(self._handle)), TapWarning, stacklevel=4)

    @property
    def stop_requested(self) -> bool:
        """Whether `jitstager stop` or a snippet has asked the simulation to end its run.

        Ranks hear of it at different moments, so let them agree before they act.
        """
        return bool(self._c.smarttap_stop_requested(self._handle))

    @property
    def interval_requested(self) -> int:
        """The timesteps between steps that `jitstager swap --every` has last asked for, or 0."""
        return int(self._c.smarttap_interval_requested(self._handle))

    def _pass_warning_on(self) -> None:
        if warning := self._c.smarttap_warning(self._handle):
            warnings.warn(from_c(warning), TapWarning, stacklevel=3)
