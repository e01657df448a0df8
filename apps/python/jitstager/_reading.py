"""Steps as numpy arrays, from a run's files or as they come."""

import ctypes
import io
import json
import math
import os
import threading
import time
import weakref
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, overload

import numpy as np

from ._columns import Array
from ._descriptions import Mesh, Slab
from ._errors import UsageError, error_for
from ._native import (
    END,
    FAILED,
    INVALID,
    MAX_DIMENSIONS,
    NOT_YET,
    OK,
    TEXT,
    TYPES,
    CSlab,
    CStep,
    from_c,
    indices,
    library,
    to_c,
)
from ._notebook import run_as_html, step_as_html
from ._steering import Out, as_text, ask, run_command

if TYPE_CHECKING:
    import pandas

_hdf5 = threading.Lock()  # The library's HDF5 serves one thread at a time.
_WAIT = 0.1  # Seconds, after which Python looks for Ctrl-C.


def _copy(column: Any, count: int) -> Array:
    values = np.empty(count, TYPES[column.type])
    ctypes.memmove(values.ctypes.data, column.values, values.nbytes)
    return np.char.decode(values, "utf-8", "replace") if column.type == TEXT else values


def _slab(array: Any) -> Slab:
    cells = np.empty(array.count[: array.dimensions], TYPES[array.type])
    ctypes.memmove(cells.ctypes.data, array.values, cells.nbytes)
    return Slab(cells, array.shape[: array.dimensions], array.offset[: array.dimensions])


def _mesh(array: dict[str, Any]) -> Mesh:
    described = array.get("mesh", {})
    axes = len(described.get("axis_labels", ())) or len(array["shape"])
    return Mesh(array["origin"][-axes:], array["spacing"][-axes:], **described)


def _number(value: float | str | None) -> float:
    """The description has null for NaN, and text for an infinity."""
    return math.nan if value is None else float(value)


def _box(described: dict[str, Any]) -> dict[str, Any] | None:
    if not described.pop("shape"):
        return None
    return described | {
        key: np.array(described[key], float).tolist() for key in ("lo", "hi", "cell")
    }


def _keep_digits(frames: Sequence["pandas.DataFrame"]) -> None:
    """Makes large integers nullable where some frames lack them, or joining would give floats."""
    shared = frozenset.intersection(*(frozenset(frame.columns) for frame in frames))
    large = {
        name
        for frame in frames
        for name, values in frame.items()
        if name not in shared and values.dtype.kind in "iu" and (values.abs() >= 2**53).any()
    }
    for frame in frames:
        for name in large.intersection(frame.columns):
            frame[name] = frame[name].convert_dtypes()


def _dataset(described: dict[str, Any]) -> Array:
    kind = np.float64 if described["type"] == "f64" else np.uint64
    return np.array(described["values"], kind).reshape(described["shape"])


class Step(dict[str, Array]):
    """Columns by name. `count` is the number of records.

    It is a dict because pandas takes any other mapping for a list of its keys.
    """

    def __init__(self, out: Path, given: CStep, description: dict[str, Any]) -> None:
        self._out = out
        columns = given.columns[: given.column_count]
        super().__init__({from_c(column.name): _copy(column, given.count) for column in columns})
        info = description["info"]
        self.stream: str = description["summary"]["stream"]
        self.index: int = given.index
        self.timestep: int = given.timestep
        self.time: float | None = info["time"]
        self.count: int = given.count
        self.units: str = info["units"]
        #: lo, hi, cell (the edge vectors) and boundary.
        self.box: dict[str, Any] | None = _box(info["box"])
        self.attributes: dict[str, Any] = {
            own["name"]: own["text"] if own["text"] is not None else _number(own["number"])
            for own in info["attributes"]
        }
        #: The step file's summary, and under "operator" the snippet that made it.
        self.provenance: dict[str, Any] = description["summary"]
        self.provenance["operator"] = description["version"]["op"]
        #: The value of each SERIES, and the texts that alert() has raised in this step.
        self.series = {name: float(value) for name, value in self.provenance["series"]}
        self.alerts: list[str] = self.provenance["alerts"]
        self.histograms: dict[str, dict[str, Array]] = {
            name: {part: _dataset(described) for part, described in parts.items()}
            for name, parts in description["histograms"].items()
        }
        #: The grid of each array that has one.
        self.meshes: dict[str, Mesh] = {
            array["name"]: _mesh(array) for array in self.provenance["arrays"] if array["spacing"]
        }
        #: For a subscriber that has asked for arrays: this rank's share of each.
        self.slabs: dict[str, Slab] = {
            from_c(given.arrays[a].name): _slab(given.arrays[a]) for a in range(given.array_count)
        }
        #: For a subscriber: records that its filter faulted on, and steps lost since the last.
        self.faults: int = given.faults
        self.missed: int = given.missed

    def __missing__(self, name: str) -> Array:
        raise KeyError(f"there is no column {name!r}, only {', '.join(self)}")

    def __repr__(self) -> str:
        return f"<step {self.index} of {self.stream}: {self.count} records of {', '.join(self)}>"

    def _repr_html_(self) -> str:
        title = f"Step {self.index} of {self.stream}, timestep {self.timestep}"
        return step_as_html(f"{title}: {self.count} records", self, self.series)

    def to_pandas(self) -> "pandas.DataFrame":
        import pandas

        return pandas.DataFrame(self)

    def array(self, name: str) -> Array:
        """One of the step's arrays, whole."""
        if name in self.slabs and np.shape(self.slabs[name].cells) == tuple(self.slabs[name].shape):
            return np.asarray(self.slabs[name].cells)
        c, tap = library("smarttap"), ctypes.c_void_p()

        def check(code: int) -> None:
            if code != OK:
                raise error_for(from_c(c.smarttap_error(tap)), is_mistake=code == INVALID)

        try:
            check(c.smarttap_open_reader(ctypes.byref(tap), bytes(self._out), to_c(self.stream)))
            kind, dimensions, shape = ctypes.c_int(), ctypes.c_int(), indices([0] * MAX_DIMENSIONS)
            places = ctypes.byref(kind), ctypes.byref(dimensions), shape
            check(c.smarttap_shape(tap, self.index, to_c(name), *places))
            cells = np.empty(shape[: dimensions.value], TYPES[kind.value])
            slab = CSlab(dimensions, count=shape)
            check(c.smarttap_read(tap, self.index, to_c(name), kind, slab, cells.ctypes.data))
            return cells
        finally:
            c.smarttap_close(tap)


class _Subscription:
    def __init__(self, out: Out, stream: str | None, rank: int = 0, ranks: int = 1) -> None:
        self._out = Path(out).absolute()
        self._c = library("smartsub")
        self._handle = ctypes.c_void_p()
        name = None if stream is None else to_c(stream)
        code = self._c.smartsub_open(
            ctypes.byref(self._handle), bytes(self._out), name, rank, ranks
        )
        weakref.finalize(self, self._c.smartsub_close, self._handle).atexit = False
        self._check(code)
        self.has_ended = False

    def _check(self, code: int) -> int:
        if code in (INVALID, FAILED):
            message = from_c(self._c.smartsub_error(self._handle))
            raise error_for(message, is_mistake=code == INVALID)
        return code

    def call(self, name: str, *arguments: Any) -> int:
        return self._check(getattr(self._c, f"smartsub_{name}")(self._handle, *arguments))

    def take(self, name: str, argument: float) -> Step | None:
        given = ctypes.POINTER(CStep)()
        with _hdf5:
            code = self.call(name, argument, ctypes.byref(given))
            self.has_ended = code == END
            if code in (NOT_YET, END):
                return None
            description = json.loads(self._c.smartsub_description(self._handle))
            return Step(self._out, given.contents, description)


class Run:
    """The steps of a stream that were stored when it was opened. Each is read when it is asked for.

    run[i] is by position, as in a list; run.step(index) is by the step's own number.
    """

    def __init__(self, out: Out, stream: str | None = None) -> None:
        listing = ask("ls", out, {"stream": stream})
        names = sorted({entry["stream"] for entry in listing["steps"] + listing["gaps"]})
        if len(names) == 2 and "fields" in names:
            names.remove("fields")
        if stream is None and len(names) > 1 and "atoms" not in names:
            raise UsageError(f"the run has several streams, so name one: {', '.join(names)}")
        self.stream: str = stream or (names[0] if len(names) == 1 else "atoms")

        def own(kind: str) -> list[dict[str, Any]]:
            return [entry for entry in listing[kind] if entry["stream"] == self.stream]

        #: These three are as `jitstager ls --json` gives them.
        self.summaries = [step for step in own("steps") if step["file"] and not step["superseded"]]
        self.operators = own("operators")
        self.gaps = own("gaps")
        self._out = Path(out).absolute()
        self._reader = _Subscription(out, self.stream)

    def _exported(self, options: Mapping[str, Any]) -> "pandas.DataFrame":
        import pandas

        text = run_command("export", self._out, {"stream": self.stream, **options})
        # CSV does not tell 2.0 from 2, and Python's own parser gives every number its exact bits.
        whole = {"step", "timestep", *(("bin", "bin2", "count") if "profile" in options else ())}
        reals = [name for name in text[: text.index("\n")].split(",") if name not in whole]
        parsers = dict.fromkeys(reals, lambda cell: float(cell or "nan"))
        return pandas.read_csv(io.StringIO(text), converters=parsers)

    def series(self) -> "pandas.DataFrame":
        """A row for each step so far, with `step`, `timestep`, `time` and each SERIES."""
        return self._exported({"series": True})

    def profile(self, name: str) -> "pandas.DataFrame":
        """A row for each step so far and each bin, as `jitstager export --profile` gives them."""
        return self._exported({"profile": name})

    def step(self, index: int) -> Step:
        step = self._reader.take("read", index)
        assert step is not None
        return step

    def __len__(self) -> int:
        return len(self.summaries)

    def __iter__(self) -> Iterator[Step]:
        return (self.step(summary["step"]) for summary in self.summaries)

    @overload
    def __getitem__(self, position: int) -> Step: ...
    @overload
    def __getitem__(self, position: slice) -> list[Step]: ...
    def __getitem__(self, position: int | slice) -> Step | list[Step]:
        if isinstance(position, slice):
            return [self.step(summary["step"]) for summary in self.summaries[position]]
        return self.step(self.summaries[position]["step"])

    def __repr__(self) -> str:
        return f"<{len(self)} steps of {self.stream}>"

    def _repr_html_(self) -> str:
        return run_as_html(self.stream, self.summaries)

    def to_pandas(self) -> "pandas.DataFrame":
        """All records, after the columns `step` and `timestep`."""
        import pandas

        # A step without columns would turn every other's integers into floats.
        frames = {(step.index, step.timestep): step.to_pandas() for step in self if len(step) > 0}
        if not frames:
            return pandas.DataFrame(columns=["step", "timestep"])
        _keep_digits(list(frames.values()))
        whole = pandas.concat(frames, names=["step", "timestep"])
        return whole.reset_index(level=[0, 1], allow_duplicates=True).reset_index(drop=True)


def open(out: Out, stream: str | None = None) -> Run:
    """A run's stored steps, in any layout, while it is live or afterwards."""
    return Run(out, stream)


def subscribe(
    out: Out,
    expression: str | None = None,
    *,
    snippet: str | os.PathLike[str] | None = None,
    source: str | None = None,
    set: Mapping[str, float] | None = None,
    fields: str | Sequence[str] | None = None,
    arrays: bool | Sequence[str] = False,
    stream: str | None = None,
    piece: int | None = None,
    latest: bool = False,
    first: int = 0,
    timeout: float = math.inf,
    comm: Any = None,
) -> Iterator[Step]:
    """A run's steps as they come, through a filter of your own, until the run ends.

    It raises TimeoutError if no step comes for `timeout` seconds. The ranks of an mpi4py
    communicator share each step's records, and those of its `arrays` that are named, or all.
    """
    if sum(given is not None for given in (expression, snippet, source)) > 1:
        raise UsageError("give only one of an expression, a snippet and a source")
    place = (0, 1) if comm is None else (comm.Get_rank(), comm.Get_size())
    subscription = _Subscription(out, stream, *place)
    if str(snippet).startswith("builtin:"):
        raise UsageError("a subscriber takes no builtin: name; give that operator's file")
    if snippet is not None:
        source = Path(snippet).read_text(encoding="utf-8-sig")
    names = fields if fields is None or isinstance(fields, str) else ",".join(fields)
    for call, text in {"filter": expression, "snippet": source, "fields": names}.items():
        if text is not None:
            subscription.call(call, to_c(text))
    for name, value in (set or {}).items():
        subscription.call("set", to_c(name), to_c(as_text(value)))
    if arrays:
        listed = [arrays] if isinstance(arrays, str) else arrays
        subscription.call("arrays", None if listed is True else to_c(",".join(listed or ())))
    if piece is not None:
        subscription.call("piece", piece)
    if latest:
        subscription.call("latest")
    if first:
        subscription.call("seek", first)
    return _follow(subscription, timeout)


def _follow(subscription: _Subscription, timeout: float) -> Iterator[Step]:
    deadline = time.monotonic() + timeout
    while not subscription.has_ended:
        if (step := subscription.take("next", _WAIT)) is not None:
            yield step
            deadline = time.monotonic() + timeout
        elif time.monotonic() > deadline and not subscription.has_ended:
            raise TimeoutError(f"no step has come for {timeout:g} s")
