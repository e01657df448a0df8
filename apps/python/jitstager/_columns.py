"""From the arrays that users have to the columns that a tap reads in place."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ._errors import UsageError
from ._native import TEXT, TEXT_SIZE, TYPES

Array = NDArray[Any]


def as_values(name: str, given: Any) -> Array:
    """It copies only what C cannot read: the other byte order, half precision and most text."""
    if np.ma.is_masked(given):
        raise UsageError(f"'{name}' has masked values, which a tap would take as they are")
    values = np.asarray(given)
    if isinstance(given, list | tuple) and values.dtype.kind == "f" and values.size > 0:
        # numpy makes floats of a list that has integers on both sides of 2**63.
        items = np.asarray(given, object)
        if all(isinstance(item, int | np.integer) for item in items.flat):
            if values.min() < 0:
                raise UsageError(f"no 64-bit type holds all the integers of '{name}'")
            values = items.astype(np.uint64)
    if values.dtype.kind == "O" and all(isinstance(value, str) for value in values.flat):
        values = values.astype(str)
    if values.dtype.kind in "UT":
        values = np.char.encode(values, "utf-8")
    if values.dtype.kind == "S":
        if values.itemsize > TEXT_SIZE and np.any(np.char.str_len(values) > TEXT_SIZE):
            raise UsageError(f"'{name}' has a text of over {TEXT_SIZE} bytes")
        return values.astype(TYPES[TEXT], order="C", copy=False)
    if values.dtype == np.bool_:
        return values.view(np.uint8)
    kind = np.float32 if values.dtype.type is np.float16 else values.dtype.newbyteorder("=")
    if kind not in TYPES:
        raise UsageError(f"'{name}' has the type {values.dtype}, which a tap does not take")
    return values.astype(kind, copy=False)


def _split(name: str, given: Any) -> Iterator[tuple[str, Array]]:
    values = as_values(name, given)
    names = [part.strip() for part in name.split(",")]
    if values.ndim == 2 and len(names) == 1:
        names = [f"{name}[{c + 1}]" for c in range(values.shape[1])]
    if values.ndim == 2 and values.shape[1] == len(names):
        yield from zip(names, values.T, strict=True)
    elif values.ndim <= 1 and len(names) == 1:
        yield name, values
    else:
        raise UsageError(f"'{name}' has the shape {values.shape}, which is not one column a name")


def as_columns(records: Any) -> tuple[list[tuple[str, Array]], int]:
    """The columns and their length. A single value stands for a constant column."""
    # A list has no keys, and those of a pandas Series are its rows'.
    is_table = hasattr(records, "keys") and getattr(records, "ndim", 2) == 2
    names = records.keys() if is_table else getattr(getattr(records, "dtype", None), "names", None)
    if names is None:
        raise UsageError("an array without fields needs a name, as in {'x': array}")
    columns = [column for name in names for column in _split(str(name), records[name])]
    lengths = {name: len(values) for name, values in columns if values.ndim == 1}
    if len(set(lengths.values())) > 1:
        raise UsageError(f"the columns differ in length: {lengths}")
    return columns, max(lengths.values(), default=1 if columns else 0)
