"""smarttap.h and smartsub.h, through ctypes, which lets go of the GIL for each call."""

import ctypes
import functools
from ctypes import POINTER, c_char_p, c_double, c_int, c_int64, c_size_t, c_uint64, c_void_p
from typing import Any

import numpy as np

from ._errors import UsageError
from ._tree import prefix

OK, INVALID, FAILED, NOT_YET, END = range(5)
TEXT_SIZE = 32
MAX_DIMENSIONS = 8
# In the order of smarttap_type.
TYPES = [np.dtype(name) for name in f"i1 u1 i2 u2 i4 u4 i8 u8 f4 f8 S{TEXT_SIZE}".split()]
TEXT = len(TYPES) - 1


class CSlab(ctypes.Structure):
    _fields_ = [
        ("dimensions", c_int),
        ("offset", POINTER(c_int64)),
        ("count", POINTER(c_int64)),
        ("stride", c_void_p),
        ("order", c_int),
        ("memory_shape", c_void_p),
        ("memory_offset", c_void_p),
    ]


class CMesh(ctypes.Structure):
    _fields_ = [
        ("record", c_char_p),
        ("geometry", c_char_p),
        ("geometry_parameters", c_char_p),
        ("axis_labels", c_char_p),
        ("position", POINTER(c_double)),
        ("unit_si", c_double),
        ("dimension", POINTER(c_double)),
        ("time_offset", c_double),
    ]


class CArray(ctypes.Structure):
    _fields_ = [
        ("name", c_char_p),
        ("type", c_int),
        ("dimensions", c_int),
        ("shape", c_int64 * MAX_DIMENSIONS),
        ("offset", c_int64 * MAX_DIMENSIONS),
        ("count", c_int64 * MAX_DIMENSIONS),
        ("values", c_void_p),
        ("origin", c_void_p),
        ("spacing", c_void_p),
        ("mesh", CMesh),
    ]


class CColumn(ctypes.Structure):
    _fields_ = [("name", c_char_p), ("type", c_int), ("values", c_void_p)]


class CStep(ctypes.Structure):
    _fields_ = [
        ("index", c_int64),
        ("timestep", c_int64),
        ("time", c_double),
        ("cell", c_double * 12),
        ("count", c_size_t),
        ("column_count", c_size_t),
        ("columns", POINTER(CColumn)),
        ("faults", c_uint64),
        ("missed", c_uint64),
        ("array_count", c_size_t),
        ("arrays", POINTER(CArray)),
    ]


# The arguments after the handle.
_CALLS: dict[str, dict[str, list[Any]]] = {
    "smarttap": {
        "open": [c_char_p, c_int, c_int],
        "open_reader": [c_char_p, c_char_p],
        "active": [],
        "reserve": [c_size_t],
        "begin": [c_int64, c_double],
        "field": [c_char_p, c_int, c_void_p, ctypes.c_ssize_t],
        "unit": [c_char_p, c_double, c_void_p],
        "scale": [c_char_p, c_double],
        "openpmd_name": [c_char_p, c_char_p],
        "units": [c_char_p],
        "box": [c_void_p, c_void_p, c_void_p, c_char_p],
        "attribute": [c_char_p, c_double],
        "text_attribute": [c_char_p, c_char_p],
        "array": [c_char_p, c_int, c_int, c_void_p],
        "grid": [c_char_p, c_void_p, c_void_p],
        "describe_mesh": [c_char_p, POINTER(CMesh)],
        "write": [c_char_p, POINTER(CSlab), c_void_p],
        "shape": [c_int64, c_char_p, c_void_p, c_void_p, c_void_p],
        "read": [c_int64, c_char_p, c_int, POINTER(CSlab), c_void_p],
        "chunk": [c_size_t],
        "end": [c_size_t],
        "abandon": [c_char_p],
        "phase": [c_int],
        "flush": [],
        "close": [],
        "error": [],
        "warning": [],
        "stop_requested": [],
        "interval_requested": [],
    },
    "smartsub": {
        "open": [c_char_p, c_char_p, c_int, c_int],
        "filter": [c_char_p],
        "snippet": [c_char_p],
        "set": [c_char_p, c_char_p],
        "fields": [c_char_p],
        "arrays": [c_char_p],
        "piece": [c_int64],
        "latest": [],
        "seek": [c_int64],
        "next": [c_double, c_void_p],
        "read": [c_int64, c_void_p],
        "description": [],
        "error": [],
        "close": [],
    },
}


@functools.cache
def library(name: str) -> ctypes.CDLL:
    loaded = ctypes.CDLL(str(prefix() / "lib" / f"lib{name}.so.0"))
    for call, arguments in _CALLS[name].items():
        function = getattr(loaded, f"{name}_{call}")
        function.argtypes = [c_void_p, *arguments]
        function.restype = c_char_p if call in ("error", "warning", "description") else c_int
    return loaded


def to_c(text: str) -> bytes:
    if not isinstance(text, str) or "\0" in text:
        raise UsageError(f"{text!r} is not a text without zero bytes")
    return text.encode()


def from_c(text: bytes) -> str:
    return text.decode(errors="replace")


def doubles(values: Any) -> Any:
    return (c_double * len(values))(*values)


def indices(values: Any) -> Any:
    return (c_int64 * len(values))(*values)
